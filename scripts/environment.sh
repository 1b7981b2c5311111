# Sourced by the other scripts, with the extras they need: makes .venv if need be, and enters it.
cd "$(dirname "$0")/.."
[ -d .venv ] || python3 -m venv .venv
. .venv/bin/activate
installed=".venv/installed-$EXTRAS"
if ! cmp -s pyproject.toml "$installed"; then
    pip install --quiet --disable-pip-version-check --editable ".[$EXTRAS]"
    cp pyproject.toml "$installed"
fi
# An editable install has no bytecode, and some machines forbid Python to write it as it goes.
python -m compileall -q sass121

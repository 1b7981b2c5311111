# Sourced by the other scripts, with the extras they need: makes .venv if need be, and enters it.
cd "$(dirname "$0")/.."
[ -d .venv ] || python3 -m venv .venv
. .venv/bin/activate
installed=".venv/installed-$EXTRAS"
if ! cmp -s pyproject.toml "$installed"; then
    pip install --quiet --disable-pip-version-check --no-compile --editable ".[$EXTRAS]"
    cp pyproject.toml "$installed"
fi
# Python writes bytecode for the modules in use, which is much quicker than pip's compiling them all.
unset PYTHONDONTWRITEBYTECODE

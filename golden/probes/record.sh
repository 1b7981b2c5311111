#!/bin/sh
# Makes the compiler's golden words again, with the programs of the `toolkit` extra.
set -eu
cd "$(dirname "$0")"
for target in sm_121 sm_90; do
    for source in *.probe *.cu; do
        sass121 golden record --distinct --arch "${target}a" "$source" \
            -o "../words/$target/${source%.*}.txt"
    done
done

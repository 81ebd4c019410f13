#!/bin/sh
# Publish a model file or folder, and pull it back: publish_and_pull.sh MODEL COPY
# It needs a deployment: `fedtrail up` starts one on this machine.
set -eu

fedtrail publish "$1" --name example

# Another member would have this address from the publisher, by a way that they trust.
publisher=$(fedtrail key show)
fedtrail pull example --signed-by "$publisher" --out "$2"

diff -r "$1" "$2"
echo "The copy is identical."

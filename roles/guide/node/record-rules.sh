# Puts what has changed in $1/rules.txt, under today's date, at the top of $1/changes.txt.
set -eu
cd "$1"
touch .recorded changes.txt
{
    date '+%F %R %Z'
    grep -vxFf rules.txt .recorded | sed 's/^/  before: /'
    grep -vxFf .recorded rules.txt | sed 's/^/  now:    /'
    echo
    cat changes.txt
} >.changes
mv .changes changes.txt
cp rules.txt .recorded

# shellcheck shell=bash
# Completion for sandboxd, in bash and, through bashcompinit, in zsh. The words come from --help.

_sandboxd_choices() {
    local current=$1 previous=$2 command=$3 operands=$4

    case $previous in
    --policy) sandboxd policy ls | awk 'NR > 1 { print $1 }' && return ;;
    --image) sandboxd image ls | awk 'NR > 1 { print $1 }' && return ;;
    esac
    if [[ $current != -* && "$command $operands" =~ ^image\ (inspect|rm|share|unshare)\  ]]; then
        sandboxd image ls | awk 'NR > 1 { print $1 }'
        return
    fi
    if [[ $current != -* && "$command $operands" == 'volume rm '* ]]; then
        sandboxd volume ls | awk 'NR > 1 { print $1 }'
        return
    fi
    if [[ $current != -* && $command =~ ^(restore|diff)$ && $previous != "$command" ]]; then
        sandboxd snapshot ls | awk 'NR > 1 { print ($2 == "-" ? $1 : $2) }'
        return
    fi
    if [ -z "$command" ]; then
        sandboxd --help | sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p'
    elif [[ $current == -* ]]; then
        sandboxd "$command" ${operands:+"${operands%% *}"} --help | grep -oE -- '--[a-z][a-z-]+'
        echo --help --tenant
    elif sandboxd "$command" --help | grep -qE "^(Usage:)? +sandboxd $command $operands.*SANDBOX" &&
        [[ -n $operands || $(sandboxd "$command" --help) != "Usage: sandboxd $command "[a-z]* ]]; then
        sandboxd ls --json | sed -nE 's/^    "(id|name)": "([[:alnum:]._-]+)",?$/\2/p'
    elif [ -z "$operands" ]; then
        sandboxd "$command" --help | sed -nE "s/^(Usage:)? +sandboxd $command ([a-z]+).*/\\2/p"
    fi
}

_sandboxd_complete() {
    local word command='' operands='' current=${COMP_WORDS[COMP_CWORD]} previous=''

    for word in "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}"; do
        [ "$word" != -- ] || return 0
        if [[ $word =~ ^[a-z][a-z-]*$ && $previous != --* ]]; then
            if [ -z "$command" ]; then command=$word; else operands+="$word "; fi
        fi
        previous=$word
    done
    COMPREPLY=()
    # Not compgen -W, which would expand what a daemon sent.
    while read -r word; do
        [[ $word != "$current"* ]] || COMPREPLY+=("$word")
    done < <(_sandboxd_choices "$current" "$previous" "$command" "$operands" 2>/dev/null |
        tr ' ' '\n' | sort -u)
}

complete -o default -F _sandboxd_complete sandboxd

#compdef sandboxd
# The bash completion does the work.
autoload -Uz bashcompinit && bashcompinit
source "${functions_source[_sandboxd]:h:h:h}/bash-completion/completions/sandboxd"
_bash_complete -o default -F _sandboxd_complete

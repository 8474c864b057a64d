# Completion for tensorworkerctl and tensorworkerd. Where no word fits, the shell offers files.

_tensorworkerctl() {
    [[ $3 == --socket ]] && return
    mapfile -t COMPREPLY < <(compgen -W \
        "$(tensorworkerctl --complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)" -- "$2")
}

_tensorworkerd() {
    [[ $3 == --config ]] && return
    mapfile -t COMPREPLY < <(compgen -W '--config --check --check-ops --print-config --help --version' -- "$2")
}

complete -o default -F _tensorworkerctl tensorworkerctl
complete -o default -F _tensorworkerd tensorworkerd

# shellcheck shell=bash
# profctl itself knows its verbs, its options and the daemon's services.

_profctl() {
    local cur words cword candidate candidates
    _get_comp_words_by_ref -n =: cur words cword
    mapfile -t candidates < <("$1" --complete "${words[@]:1:cword-1}" "$cur" 2> /dev/null)
    COMPREPLY=()
    case ${candidates[0]-} in
    :files) compopt -o default ;;
    :command) mapfile -t COMPREPLY < <(compgen -c -- "$cur") ;;
    *)
        # Bash replaces only what follows the last = or : of the word. Processes choose their own names, so
        # each candidate is quoted.
        local kept=${cur%"${cur##*[=:]}"}
        for candidate in "${candidates[@]}"; do
            printf -v candidate %q "${candidate#"$kept"}"
            COMPREPLY+=("$candidate")
        done
        [[ ${COMPREPLY[*]} != *: ]] || compopt -o nospace
        ;;
    esac
}

complete -F _profctl profctl

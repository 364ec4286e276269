# Completion of tdc for bash. In zsh, first run: autoload -U bashcompinit && bashcompinit
# Commands and options are read from `tdc --help`, so they are always those of the tdc that is called.

_tdc() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("${COMP_WORDS[0]}" --help | sed -n 's/^  \([a-z]*\) .*/\1/p')"
    elif [[ $word == -* ]]; then
        choices=$("${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(-[a-z-]*\).*/\1/p')
    elif [[ $before == --device ]]; then
        choices='auto cpu cuda'
    elif [[ $before == --emit ]]; then
        choices='ir kernels llvm asm cuda ptx'
    fi
    # With no choices, the shell offers files.
    # shellcheck disable=SC2207 # No choice holds a space.
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}

complete -o default -F _tdc tdc

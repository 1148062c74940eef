# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# The program itself says what may come next: see core/command/complete.h.

# A word as the program would get it, without running anything that it contains.
_memprof_unquote() {
	local word=${1/#\~\//$HOME/}
	word=${word//[\'\"\\]/}
	arguments+=("$word")
}

# Bash replaces only the part of the word that follows its last ":", "=" or opening quote: $2.
_memprof() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword arguments=() answer head word description line i
	_init_completion -n '=:@' || return
	for word in "${words[@]:0:cword}" "$cur"; do
		_memprof_unquote "$word"
	done
	mapfile -t answer < <("${arguments[0]}" --complete "${arguments[@]:1}" 2>/dev/null)
	head=${answer[1]-}

	case ${answer[0]-} in
	program)
		for ((i = 1; i < COMP_CWORD; i++)); do
			[[ ${COMP_WORDS[i]} != -- ]] || break
		done
		_command_offset $((i + 1))
		;;
	files) cur=${cur#"$head"} && _filedir ;;
	folders) cur=${cur#"$head"} && _filedir -d ;;
	words)
		local kept=${arguments[-1]%"$2"}
		for line in "${answer[@]:2}"; do
			word=$head${line%%$'\t'*} description=${line#*$'\t'}
			word=${word#"$kept"}
			# In a list that is only shown (63 is "?"), an id has its process's name.
			[[ ${COMP_TYPE-} == 63 && ${#answer[@]} -gt 3 && $line == [0-9]* && $description ]] &&
				word+=" $description"
			COMPREPLY+=("$word")
		done
		[[ ${COMPREPLY[0]-} != *: ]] || compopt -o nospace
		;;
	esac
}

complete -F _memprof memprof pt_flame

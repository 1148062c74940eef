#compdef memprof pt_flame
# SPDX-License-Identifier: GPL-2.0-only
#
# The program itself says what may come next: see core/command/complete.h.

local -a typed answer whole partial expl
local line word description

typed=("${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}")
typed=("${(@)typed/#\~\//$HOME/}")
answer=("${(@f)$("$typed[1]" --complete "${(@)typed[2,-1]}" 2>/dev/null)}")
[[ -z $answer[2] ]] || compset -P "${(b)answer[2]}"

case $answer[1] in
program)
	compset -N --
	_normal
	;;
files) _files ;;
folders) _files -/ ;;
words)
	for line in "${(@)answer[3,-1]}"; do
		word=${line%%$'\t'*} description=${line#*$'\t'}
		line=${word//:/\\:}${description:+:$description}
		[[ $word == *: ]] && partial+=("$line") || whole+=("$line")
	done
	if [[ $whole[1] == -* ]]; then
		_describe -t options option whole
	else
		_describe value whole -- partial -S ''
	fi
	;;
*) return 1 ;;
esac

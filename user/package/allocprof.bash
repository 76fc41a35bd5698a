# shellcheck shell=bash disable=SC2154,SC2034 # bash-completion sets and reads these variables

_allocprof_words() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Completes the last word of a list with commas.
_allocprof_list() {
	mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" -W "$1" -- "${cur##*,}")
}

_allocprof() {
	local cur prev words cword split i
	local viewing='--by --metric --top --cumulative --skip --format --output --help --version'
	local profiling='--pid --all --duration --interval --no-frees --force-frees --no-follow
		--gc-only --runtime --comm --cgroup --as-root --region --limit --max-overhead --sample
		--listen --max-blocks --max-stacks --max-processes --max-rows'
	_init_completion -s || return

	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- && ${words[1]} != @(report|diff) ]]; then
			_command_offset $((i + 1))
			return
		fi
	done

	case $prev in
	-p | --pid) _allocprof_list "$(cd /proc && echo [0-9]*)" ;;
	--by) _allocprof_list 'region type line module thread process container size' ;;
	--runtime) _allocprof_list 'auto native python swift julia' ;;
	-m | --metric)
		_allocprof_words 'bytes allocs frees live live-bytes peak-bytes temporary retains releases
			tasks balance'
		;;
	-f | --format) _allocprof_words 'table folded json csv pprof html' ;;
	-o | --output) _filedir ;;
	--cgroup) _filedir -d ;;
	-[din] | --duration | --interval | --top | --skip | --comm | --region | --limit | --sample | \
		--listen | --max-*) ;;
	*)
		case ${words[1]},$cur in
		doctor,*) _allocprof_words '-p' ;;
		report,-*) _allocprof_words "$viewing --limit" ;;
		diff,-*) _allocprof_words "$viewing" ;;
		report,* | diff,*) _filedir '@(json|json.gz)' ;;
		*) _allocprof_words "$viewing $profiling" ;;
		esac
		[[ $cword == 1 && $cur != -* ]] && _allocprof_words 'report diff doctor --pid --all'
		;;
	esac
	return 0
}

complete -F _allocprof allocprof

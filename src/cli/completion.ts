// Shell completion. Each script passes the command line to `pi-handoff __complete`, which derives the candidates from
// the commander program, so an installed script never goes out of date.

import type { Argument, Command, Option } from "commander";
import type { Handoff } from "../shelf/handoff.ts";
import { importModule } from "../utils/lazy-import.ts";
import { formatPreview } from "../utils/text.ts";

/** A line of `__complete` that makes the script add the shell's own completion of paths. */
const PATH_DIRECTIVE = ":paths";

const BASH_SCRIPT = `_pi_handoff() {
	local value description
	COMPREPLY=()
	while IFS=$'\\t' read -r value description; do
		if [[ $value == ${PATH_DIRECTIVE} ]]; then compopt -o default 2>/dev/null; else COMPREPLY+=("$value"); fi
	done < <(pi-handoff __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _pi_handoff pi-handoff`;

const ZSH_SCRIPT = `#compdef pi-handoff
_pi_handoff() {
	local -a lines candidates
	lines=(\${(f)"$(pi-handoff __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
	candidates=(\${\${lines:#${PATH_DIRECTIVE}}/$'\\t'/:})
	_describe pi-handoff candidates && return
	(( \${lines[(Ie)${PATH_DIRECTIVE}]} )) && _files
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _pi_handoff; else compdef _pi_handoff pi-handoff; fi`;

const FISH_SCRIPT = `function __pi_handoff_complete
	set -l words (commandline -opc)
	set -e words[1]
	set -l current (commandline -ct)
	for line in (pi-handoff __complete -- $words "$current" 2>/dev/null)
		if test "$line" = ${PATH_DIRECTIVE}
			__fish_complete_path "$current"
		else
			printf '%s\\n' $line
		end
	end
end
complete -c pi-handoff -f -a '(__pi_handoff_complete)'`;

export const COMPLETION_SCRIPTS = { bash: BASH_SCRIPT, zsh: ZSH_SCRIPT, fish: FISH_SCRIPT };

type Candidate = readonly [value: string, description?: string];

/** Lists the handoffs that the command `commandName` can act on. */
type HandoffLister = (commandName: string) => Promise<readonly Handoff[]>;

const MAX_DESCRIPTION_LENGTH = 60;

const findOption = (command: Command, flag: string): Option | undefined =>
	command.options.find(({ long, short }) => flag === long || flag === short);

/** Returns the option or argument whose value follows `previousWords`, the words after the command's name. */
function findExpectedParameter(command: Command, previousWords: readonly string[]): Option | Argument | undefined {
	let pendingOption: Option | undefined;
	let argumentIndex = 0;
	for (const word of previousWords) {
		if (pendingOption) pendingOption = undefined;
		else if (!/^-./.test(word)) argumentIndex++;
		else if (findOption(command, word)?.required) pendingOption = findOption(command, word);
	}
	return pendingOption ?? command.registeredArguments[argumentIndex];
}

function listCommands(program: Command): Candidate[] {
	return program
		.createHelp()
		.visibleCommands(program)
		.map((command) => [command.name(), command.description()]);
}

function listOptions(command: Command): Candidate[] {
	return command
		.createHelp()
		.visibleOptions(command)
		.map(({ long, flags, description }) => [long ?? flags, description]);
}

/**
 * Returns the values of `parameter`, from its placeholder in the help, such as `<AGENT|FILE>`. A lower-case
 * alternative is a literal value.
 */
async function listValues(
	program: Command,
	parameter: Option | Argument,
	listHandoffs: () => ReturnType<HandoffLister>,
): Promise<Candidate[]> {
	const placeholder = "flags" in parameter ? (/<(.+)>/.exec(parameter.flags)?.[1] ?? "") : parameter.name();
	const expandAlternative = async (name: string): Promise<Candidate[]> => {
		if (name === "ID") return (await listHandoffs()).map(({ id, title }) => [id, title]);
		if (name === "AGENT") {
			const { AGENT_PROGRAMS } = await importModule(() => import("../transcript/registry.ts"));
			return AGENT_PROGRAMS.map((agentProgram) => [agentProgram]);
		}
		if (name === "COMMAND") return listCommands(program);
		if (name === "FILE" || name === "DIRECTORY") return [[PATH_DIRECTIVE]];
		return name === name.toLowerCase() ? [[name]] : [];
	};
	return (await Promise.all((parameter.argChoices ?? placeholder.split("|")).map(expandAlternative))).flat();
}

/**
 * Returns the output of `__complete`: one line for each candidate, with its value and description separated by a tab.
 * `words` are the words after `pi-handoff`, up to and including the incomplete one.
 */
export async function completeWords(
	program: Command,
	words: readonly string[],
	listHandoffs: HandoffLister,
): Promise<string> {
	const [commandName, ...previousWords] = words.slice(0, -1);
	const prefix = words.at(-1) ?? "";
	const command = commandName === undefined ? program : program.commands.find((each) => each.name() === commandName);
	if (!command) return "";
	const parameter = findExpectedParameter(command, previousWords);
	let candidates: Candidate[] = [];
	if (prefix.startsWith("-")) candidates = listOptions(command);
	else if (command === program) candidates = listCommands(program);
	else if (parameter) candidates = await listValues(program, parameter, () => listHandoffs(command.name()));
	return candidates
		.filter(([value]) => value === PATH_DIRECTIVE || value.startsWith(prefix))
		.map(([value, description]) =>
			description ? `${value}\t${formatPreview(description, MAX_DESCRIPTION_LENGTH)}\n` : `${value}\n`,
		)
		.join("");
}

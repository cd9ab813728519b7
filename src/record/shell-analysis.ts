// Static analysis of shell commands. Nothing is executed, so scripts and variables are opaque, and the effects of
// well-known programs are heuristics that are suitable only for ranking and annotation.

import { posix } from "node:path";
import { type Command, parse, type Redirection, type Statement, type SyntaxNode } from "unbash";

/** One simple command within a command line. */
interface ShellStep {
	/** The program and its arguments, without wrappers such as `sudo` or `timeout`. */
	readonly words: readonly string[];
	/** The start of the first words, which is enough to identify the program and subcommand. */
	readonly prefix: string;
	/** The working directory after any `cd`, relative to the initial directory unless absolute. */
	readonly directory: string;
	/** The targets of output redirections, except those in `/dev/`. */
	readonly outputFiles: readonly string[];
	/** True if exit code 0 of the whole command line proves that this step ran and succeeded. */
	readonly isCoveredByExitCode: boolean;
	/** True if the step reads the previous step's output from a pipe. */
	readonly isAfterPipe: boolean;
}

/** The structure of a command line. */
export interface ShellAnalysis {
	readonly steps: readonly ShellStep[];
	/** True if a pipeline without `pipefail` hides the exit codes of all its steps but the last. */
	readonly piped: boolean;
	/** True if a statement ends with `&`. */
	readonly hasBackgroundJob: boolean;
	/** The character offsets of each heredoc body. */
	readonly heredocs: readonly { readonly pos: number; readonly end: number }[];
}

const WRAPPER_PATTERN = /^(?:sudo|env|time|timeout|nice|command|exec)$/;
const WRAPPER_ARGUMENT_PATTERN = /^-|^\d+[smh]?$|^\w+=/;

function stripWrappers(words: string[]): string[] {
	if (!WRAPPER_PATTERN.test(words[0] ?? "")) return words;
	const programIndex = words.findIndex((word) => !WRAPPER_PATTERN.test(word) && !WRAPPER_ARGUMENT_PATTERN.test(word));
	return programIndex < 0 ? words : words.slice(programIndex);
}

const resolveShellPath = (directory: string, path: string): string =>
	/^[/~]/.test(path) ? path : posix.join(directory, path);

function parseShellCommand(source: string): ShellAnalysis {
	const steps: ShellStep[] = [];
	const heredocs: ShellAnalysis["heredocs"][number][] = [];
	const flags = { piped: false, hasBackgroundJob: false };
	const shellOptions = { errexit: false, pipefail: false };
	let directory = ".";

	const addStep = (
		words: string[],
		redirects: readonly Redirection[],
		isCoveredByExitCode: boolean,
		isAfterPipe: boolean,
	): void => {
		const outputFiles: string[] = [];
		for (const redirect of redirects) {
			if (redirect.type === "HereDoc") heredocs.push(redirect.body);
			else if (/^&?>[>|]?$/.test(redirect.operator) && redirect.target) outputFiles.push(redirect.target.value);
		}
		steps.push({
			words,
			prefix: words
				.slice(0, 12)
				.map((word) => word.slice(0, 40))
				.join(" "),
			directory,
			outputFiles: outputFiles.filter((path) => !path.startsWith("/dev/")),
			isCoveredByExitCode,
			isAfterPipe,
		});
	};

	const addCommand = ({ name, args, redirects }: Command, isCoveredByExitCode: boolean, isAfterPipe: boolean): void => {
		const argumentWords = args.map((word) => (word.type === "Word" ? word.value : word.text));
		const words = stripWrappers(name ? [name.value, ...argumentWords] : []);
		if (words[0] === "cd") directory = resolveShellPath(directory, words[1] ?? "~");
		else if (words[0] === "set") {
			shellOptions.errexit ||= words.some((word) => /^-\w*e/.test(word));
			shellOptions.pipefail ||= words.includes("pipefail");
		} else addStep(words, redirects, isCoveredByExitCode, isAfterPipe);
	};

	const visitStatements = (statements: readonly Statement[], isCoveredByExitCode: boolean): void => {
		for (const [index, { command, background }] of statements.entries()) {
			flags.hasBackgroundJob ||= background === true;
			const affectsExitCode = index === statements.length - 1 || (shellOptions.errexit && command.type !== "AndOr");
			visitNode(command, isCoveredByExitCode && affectsExitCode && !background);
		}
	};

	function visitNode(node: SyntaxNode, isCoveredByExitCode: boolean, isAfterPipe = false): void {
		if (node.type === "Command") addCommand(node, isCoveredByExitCode, isAfterPipe);
		else if (node.type === "CompoundList") visitStatements(node.commands, isCoveredByExitCode);
		else if (node.type === "AndOr") {
			for (const command of node.commands) visitNode(command, isCoveredByExitCode && !node.operators.includes("||"));
		} else if (node.type === "Pipeline") {
			const hidesExitCode = node.commands.length > 1 && !shellOptions.pipefail;
			const isNegated = node.prefixes.some(({ type }) => type === "Negation");
			flags.piped ||= hidesExitCode;
			for (const [index, command] of node.commands.entries()) {
				visitNode(command, isCoveredByExitCode && !hidesExitCode && !isNegated, index > 0);
			}
		} else if (node.type === "Redirected") {
			visitNode(node.command, isCoveredByExitCode);
			addStep([], node.redirects, isCoveredByExitCode, isAfterPipe);
		} else if (node.type === "Subshell" || node.type === "BraceGroup") {
			const outerDirectory = directory;
			visitNode(node.body, isCoveredByExitCode);
			if (node.type === "Subshell") directory = outerDirectory;
		} else for (const branch of getConditionalChildren(node)) visitNode(branch, false);
	}

	visitStatements(parse(source).commands, true);
	return { steps, heredocs, ...flags };
}

/** Returns the children of a conditional, a loop or a function, which may not be executed. */
function getConditionalChildren(node: SyntaxNode): SyntaxNode[] {
	if (node.type === "If") return [node.clause, node.then, ...node.elif, ...(node.else ? [node.else] : [])];
	if (node.type === "Elif") return [node.clause, node.then];
	if (node.type === "While") return [node.clause, node.body];
	if (node.type === "Case") return [...node.items];
	return "body" in node && typeof node.body === "object" ? [node.body] : [];
}

const MAX_CACHE_SIZE = 50_000;
/** Analyses by command line. Each command is analyzed many times while a dossier is fitted to its budget. */
const analysisCache = new Map<string, ShellAnalysis>();

/** Returns the analysis of `command`, from the cache if possible. */
export function analyzeShellCommand(command: string): ShellAnalysis {
	if (analysisCache.size > MAX_CACHE_SIZE) analysisCache.clear();
	return analysisCache.getOrInsertComputed(command, parseShellCommand);
}

const READ_ONLY_COMMAND_PATTERN =
	/^(?:cat|nl|ls|grep|rg|find|fd|head|tail|wc|stat|file|du|pwd|tree|which|date|sleep|sed -n|git (?:status|diff|log|show|blame|grep|ls-files))(?: |$)/;
/** Matches commands that only open a file, or whose effects appear in the dossier's lists of files and commits. */
const ROUTINE_COMMAND_PATTERN =
	/^(?:echo|printf|sed|mv|cp|rm|mkdir|rmdir|touch|true|code|open|xdg-open|git (?:add|commit|mv))(?: |$)|^$/;
const DETACHING_COMMAND_PATTERN =
	/^(?:nohup|disown|setsid|tmux new|screen -d|Start-Job|pm2 start)|\b(?:up|run) (?:\S+ ){0,8}?(?:-d|--detach)\b/;
const MODIFYING_COMMAND_PATTERN = /^(?:tee|mv|rm|unlink|touch|patch|chmod|truncate|git (?:mv|rm))(?: |$)/;
const IN_PLACE_EDIT_PATTERN = /^(?:sed|perl) (?:\S+ ){0,4}?(?:-\w{0,3}i|--in-place)/;

/** Returns true if `command` uses `&` without a final `wait`, or runs a detaching program such as `nohup`. */
export function startsBackgroundJob(command: string): boolean {
	const { steps, hasBackgroundJob } = analyzeShellCommand(command);
	const endsWithWait = steps.at(-1)?.words.join(" ") === "wait";
	return (
		(hasBackgroundJob && !endsWithWait) ||
		steps.some((step) => !READ_ONLY_COMMAND_PATTERN.test(step.prefix) && DETACHING_COMMAND_PATTERN.test(step.prefix))
	);
}

function getModifiedOperands({ words, prefix }: ShellStep): readonly string[] {
	const operands = words.slice(words[0] === "git" ? 2 : 1).filter((word) => !word.startsWith("-"));
	if (/^(?:cp|ln|install) /.test(prefix)) return operands.slice(-1);
	return MODIFYING_COMMAND_PATTERN.test(prefix) || IN_PLACE_EDIT_PATTERN.test(prefix) ? operands : [];
}

/** Returns the paths and globs of the files and directories that `command` may write, move or delete. */
export function findWriteTargets(command: string): string[] {
	return analyzeShellCommand(command).steps.flatMap((step) =>
		[...step.outputFiles, ...getModifiedOperands(step)]
			.filter((word) => word.length > 0 && word.length < 260 && !/[\n\0$]/.test(word))
			.map((word) => resolveShellPath(step.directory, posix.normalize(word))),
	);
}

/**
 * Returns the steps of `command` other than read-only commands, pipe filters, `echo`, `printf` and `true`. `key` is
 * equal for steps with the same directory and words.
 */
export function getMainSteps(command: string): { readonly key: string; readonly isCoveredByExitCode: boolean }[] {
	return analyzeShellCommand(command)
		.steps.filter((step) => !READ_ONLY_COMMAND_PATTERN.test(step.prefix) && !(step.isAfterPipe && isFilterStep(step)))
		.filter(({ words }) => words.length > 0 && !/^(?:echo|printf|true)$/.test(words[0] as string))
		.map(({ directory, words, isCoveredByExitCode }) => ({
			key: [directory, ...words].join("\0"),
			isCoveredByExitCode,
		}));
}

const isFilterStep = ({ words }: ShellStep): boolean => /^(?:sed|awk|cut|sort|uniq|tee|tr|jq)$/.test(words[0] ?? "");

/**
 * Returns true if every step is read-only, or succeeded and has effects that the file and commit lists already show.
 */
export function isRoutineCommand({ command, outcome }: { command: string; outcome: string }): boolean {
	return analyzeShellCommand(command).steps.every((step) => {
		const { prefix } = step;
		if (READ_ONLY_COMMAND_PATTERN.test(prefix) || (step.isAfterPipe && isFilterStep(step))) return true;
		return outcome === "exit 0" && ROUTINE_COMMAND_PATTERN.test(prefix);
	});
}

const INLINE_SCRIPT_PATTERN = /^(?:npx )?(?:(?:node|tsx|ts-node|bun|ruby|perl) (?:-e|--eval)|python[\d.]* -c) /;

/** Returns true if `command` passes a script to an interpreter as an argument. Such a script is rarely run again. */
export function runsInlineScript(command: string): boolean {
	return analyzeShellCommand(command).steps.some((step) => INLINE_SCRIPT_PATTERN.test(step.prefix));
}

/** Matches the programs and scripts that publish, deploy or migrate something, or write through an API. */
const SIDE_EFFECT_PATTERN =
	/^(?:git push|(?:gh|glab) \w+ (?:create|merge|close|comment|edit|delete|upload|review)|docker push|kubectl (?:apply|delete|rollout)|helm (?:install|upgrade)|(?:terraform|tofu|pulumi) (?:apply|destroy|up)|twine upload)\b|^(?:curl|gh api) (?:\S+ )*?(?:-X|--request|--method) ?(?:POST|PUT|PATCH|DELETE)\b|^(?:\S+ ){0,3}?(?!-)(?:\S*[/:_-])?(?:publish|deploy|release|migrate|upgrade)\b(?!\/)/;

/** Returns true if `command` probably changes something outside the working tree, so that it must not be repeated. */
export function hasSideEffect(command: string): boolean {
	return analyzeShellCommand(command).steps.some(
		({ prefix }) =>
			!READ_ONLY_COMMAND_PATTERN.test(prefix) &&
			!ROUTINE_COMMAND_PATTERN.test(prefix) &&
			SIDE_EFFECT_PATTERN.test(prefix),
	);
}

/** Returns a key that is equal for commands that differ only in numbers, or in the operands of a routine file edit. */
export function getCommandShape(command: string): string {
	const getStepShape = (step: ShellStep): string =>
		/^(?:sed|perl|mv|cp|rm|mkdir|touch)$/.test(step.words[0] ?? "")
			? step.words.filter((word, index) => index === 0 || word.startsWith("-")).join(" ")
			: step.words.join(" ").replace(/\d+/g, "0");
	const { steps, heredocs } = analyzeShellCommand(command);
	return heredocs.length > 0 ? command : steps.map(getStepShape).join("\n");
}

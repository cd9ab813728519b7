// Removes from turns what tools printed from private files or wrote to them.

import type { ToolCall, ToolOutcome, ToolResultTurn, Turn } from "../transcript/types.ts";
import { collectStrings } from "../utils/text.ts";
import { SECRET_MARKER } from "./known-secrets.ts";
import { isPrivateFile, PRIVATE_FILE_HINT_PATTERN } from "./private-files.ts";
import type { PrivateValues } from "./private-values.ts";

const PRIVATE_OUTPUT_MARKER = "[left out: from a file for secrets]";

/** Matches a program that prints a file, or an output redirection, with its operands. `source .env` does not match. */
const FILE_OPERANDS_PATTERN =
	/(?:\b(?:cat|bat|head|tail|less|more|nl|sort|cut|sed|awk|e?grep|rg|diff|show|tee|base64|xxd|od|hexdump|strings|type|findstr|gc|(?:[gs]et|add)-content|select-string)\b|>)[^\n;&]{0,500}/gi;
const ASSIGNED_VALUE_PATTERN = /(?<=\w=)(?:"[^"\n]*"|'[^'\n]*'|[^\n>|]{1,2000}?(?=["']? *(?:[>|]|$)))/gm;
/** Matches a line of grep's output, `PATH:TEXT` or `PATH-LINE-TEXT`, and captures the path. */
const GREP_LINE_PATTERN = /^((?:[A-Z]:)?[^\s:]{1,300}?)(?::|-\d+-).+/gm;

/** Like `isPrivateFile`, but accepts backslashes and excludes expressions such as `process.env`. */
const isPrivatePath = (path: string): boolean =>
	PRIVATE_FILE_HINT_PATTERN.test(path) &&
	isPrivateFile(path.replaceAll("\\", "/")) &&
	!/(?:process|meta|Deno|Bun)\\?\.env(?:$|\.)/.test(path);

const mentionsPrivateFile = (text: string): boolean =>
	PRIVATE_FILE_HINT_PATTERN.test(text) && text.split(/[\s"'`<>|:;,=*()[\]]+/).some(isPrivatePath);

/** Returns true if a tool's argument is the path of a private file, or a glob for one. */
const isPrivateArgument = (value: unknown): boolean =>
	typeof value === "string" && value.length < 1000 && !value.includes("\n") && isPrivatePath(value.replaceAll("*", ""));

/**
 * How a call uses a private file.
 * - `direct`: it prints or writes one, so all of its output is private.
 * - `mentioned`: its command or script names one, so any part of its output may be.
 */
type FileAccess = "direct" | "mentioned" | "none";

function classifyCommandAccess(command: string): FileAccess {
	if (!mentionsPrivateFile(command)) return "none";
	return command.match(FILE_OPERANDS_PATTERN)?.some(mentionsPrivateFile) ? "direct" : "mentioned";
}

function classifyCallAccess({ action, args }: ToolCall): FileAccess {
	if (action.kind === "shell") return classifyCommandAccess(action.command);
	if ("paths" in action && action.paths.length > 0) return action.paths.some(isPrivatePath) ? "direct" : "none";
	if (action.kind !== "read" && action.kind !== "other") return "none";
	const texts = collectStrings(args);
	return texts.some(isPrivateArgument) ? "direct" : texts.some(mentionsPrivateFile) ? "mentioned" : "none";
}

/** A script's output and arguments are private if any call that it made is direct. */
function classifyResultAccess({ call, nested }: ToolResultTurn): FileAccess {
	if (nested.some((nestedResult) => classifyCallAccess(nestedResult.call) === "direct")) return "direct";
	return call ? classifyCallAccess(call) : "none";
}

/** Returns the texts that `turn` printed from a private file or wrote to one. */
export function findPrivateTexts(turn: Turn): string[] {
	if (turn.type === "userCommand") return classifyCommandAccess(turn.command) === "direct" ? [turn.output] : [];
	if (turn.type !== "result" || classifyResultAccess(turn) !== "direct") return [];
	const calls = [...(turn.call ? [turn.call] : []), ...turn.nested.map(({ call }) => call)];
	const nestedOutputs = turn.nested.flatMap(({ call, outcome }) =>
		outcome && classifyCallAccess(call) === "direct" ? outcome.text : [],
	);
	return [
		turn.text,
		...nestedOutputs,
		...calls.flatMap(({ action, args }) => (action.kind === "change" ? collectStrings(args) : [])),
	];
}

const maskAssignedValues = (command: string): string => command.replace(ASSIGNED_VALUE_PATTERN, SECRET_MARKER);

/** Returns a call without the values that it may write to a private file. */
function removeWrittenValues(call: ToolCall): ToolCall {
	const { action, args } = call;
	if (action.kind === "shell") {
		const command = maskAssignedValues(action.command);
		return { ...call, args: { command }, action: { ...action, command } };
	}
	const keptArguments = Object.entries(args).flatMap(([name, value]) => {
		if (isPrivateArgument(value)) return [[name, value]];
		const isScript = action.kind === "other" && typeof value === "string" && mentionsPrivateFile(value);
		return isScript ? [[name, maskAssignedValues(value)]] : [];
	});
	return { ...call, args: Object.fromEntries(keptArguments) };
}

/** Replaces the text of each line of grep's output that comes from a private file. */
function removeGrepLines(output: string): string {
	if (!PRIVATE_FILE_HINT_PATTERN.test(output)) return output;
	return output.replace(GREP_LINE_PATTERN, (line, path: string) =>
		isPrivatePath(path) ? `${path}: ${PRIVATE_OUTPUT_MARKER}` : line,
	);
}

/** Returns true if `lines` is `text` or its last lines. Comparing a slice is much faster than `endsWith`. */
function endsWithLines(text: string, lines: string): boolean {
	const start = text.length - lines.length;
	return (start === 0 || text[start - 1] === "\n") && text.slice(start) === lines;
}

/** Returns the access of each call and result in `turns` that uses a private file. A result's also applies to its call. */
function collectFileAccesses(turns: readonly Turn[]): Map<ToolCall | Turn, FileAccess> {
	const accesses = new Map<ToolCall | Turn, FileAccess>();
	const addAccess = (item: ToolCall | Turn | undefined, access: FileAccess): void => {
		if (item && access !== "none") accesses.set(item, access);
	};
	for (const turn of turns) {
		if (turn.type === "reply") for (const call of turn.calls) addAccess(call, classifyCallAccess(call));
		if (turn.type !== "result" || turn.from === "user") continue;
		for (const { call } of turn.nested) addAccess(call, classifyCallAccess(call));
		const access = classifyResultAccess(turn);
		addAccess(turn, access);
		addAccess(turn.call, access);
	}
	return accesses;
}

/**
 * Returns `turns` with markers in place of private output, which is known by its call or by its content. Most turns
 * have none, and are not copied.
 */
export function removePrivateOutput(turns: readonly Turn[], values: PrivateValues): Turn[] {
	const accesses = collectFileAccesses(turns);
	const getAccess = (item: ToolCall | Turn): FileAccess => accesses.get(item) ?? "none";
	// A call that occurs in both a reply and its result must remain one object.
	const filteredCalls = new Map<ToolCall, ToolCall>();
	const filterCall = (call: ToolCall): ToolCall =>
		getAccess(call) === "direct" ? filteredCalls.getOrInsertComputed(call, removeWrittenValues) : call;
	const filterOutput = (output: string, access: FileAccess): string => {
		if (access === "direct") return output.trim() ? PRIVATE_OUTPUT_MARKER : output;
		return values.maskToolOutput(removeGrepLines(access === "mentioned" ? values.maskScriptOutput(output) : output));
	};
	const filterOutcome = <Outcome extends ToolOutcome>(outcome: Outcome, access: FileAccess): Outcome => {
		const { shell } = outcome;
		const text = filterOutput(outcome.text, access);
		// The filters work line by line, so they would not change the last lines of a text that they left unchanged.
		if (text === outcome.text && (!shell || endsWithLines(text, shell.output))) return outcome;
		const output = shell && (shell.output === outcome.text ? text : filterOutput(shell.output, access));
		return { ...outcome, text, shell: shell && { ...shell, output } };
	};
	return turns.map((turn): Turn => {
		if (turn.type === "reply")
			return turn.calls.some((call) => getAccess(call) === "direct")
				? { ...turn, calls: turn.calls.map(filterCall) }
				: turn;
		if (turn.type === "notice") return { ...turn, text: filterOutput(turn.text, "none") };
		if (turn.type === "userCommand") {
			const access = classifyCommandAccess(turn.command);
			const command = access === "direct" ? maskAssignedValues(turn.command) : turn.command;
			return { ...turn, command, output: filterOutput(turn.output, access) };
		}
		if (turn.type !== "result" || turn.from === "user") return turn;
		const filteredTurn = filterOutcome(turn, getAccess(turn));
		const filteredCall = turn.call && filterCall(turn.call);
		if (filteredCall === turn.call && turn.nested.length === 0) return filteredTurn;
		const nested = turn.nested.map(({ call, outcome, timestamp }) => ({
			timestamp,
			call: filterCall(call),
			outcome: outcome && filterOutcome(outcome, getAccess(call)),
		}));
		return { ...filteredTurn, call: filteredCall, nested };
	});
}

// Classifies Codex's tool calls and parses their results.

import { isAbsolute, resolve } from "node:path";
import { unescape as unescapeUrl } from "node:querystring";
import { collectStrings } from "../../utils/text.ts";
import {
	getContentTexts,
	type JsonObject,
	joinContentTexts,
	parseJson,
	toArray,
	toObject,
	toStringOrEmpty,
} from "../jsonl.ts";
import { classifyMcpTool } from "../markers.ts";
import type { Answer } from "../turn-collector.ts";
import type { TodoItem, ToolAction, ToolCall, ToolOutcome } from "../types.ts";
import type { ScriptCall } from "./script.ts";

const SHELL_TOOLS = ["exec_command", "shell", "shell_command", "local_shell", "container.exec"];
/**
 * Matches tools that only read, wait or send a message. The effects of an `exec` script are reported as nested
 * calls.
 */
const READ_ONLY_TOOL_PATTERN = /^(exec|wait|write_stdin|list_dir|grep_files|update_plan|send_message_to_user_async)$/;
const PATCH_HEADER_PATTERN = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): .+$/gm;
const OUTPUT_HEADER_PATTERN =
	/^(?:(?:Chunk ID|Exit code|Wall time|Process|Original token|Total output)\b.*\n)+Output:\n?/;
const TIMEOUT_EXIT_CODE = "124";

const formatNumber = (value: unknown): string | undefined => (typeof value === "number" ? String(value) : undefined);

const quoteShellWord = (word: string): string =>
	/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/**
 * Converts a command string or argv array to a command line. For `sh -c SCRIPT` and its variants, returns the script.
 */
function formatCommandLine(command: unknown): string {
	const words = toArray(command).map(toStringOrEmpty);
	if (words.length === 3 && /^-(l?c|Command)$/.test(words[1] ?? "")) return words[2] ?? "";
	return toStringOrEmpty(command) || words.map(quoteShellWord).join(" ");
}

function createPatchAction(patch: string, directory: string): ToolAction {
	// `matchAll` is avoided because it copies the pattern on each of thousands of calls.
	const headers = patch.match(PATCH_HEADER_PATTERN) ?? [];
	const paths = headers.map((header) => header.slice(header.indexOf(":") + 2));
	return { kind: "change", paths: paths.map((path) => (isAbsolute(path) ? path : resolve(directory, path))) };
}

function classifyToolAction(tool: string, args: JsonObject, cwd: string): ToolAction {
	const workdir = toStringOrEmpty(args.workdir ?? args.working_directory);
	const directory = workdir && workdir !== cwd ? resolve(cwd, workdir) : cwd;
	if (tool === "apply_patch") return createPatchAction(toStringOrEmpty(args.input), directory);
	if (SHELL_TOOLS.includes(tool)) {
		const command = formatCommandLine(args.cmd ?? args.command);
		if (/^apply_?patch\s/.test(command)) return createPatchAction(command, directory);
		return { kind: "shell", command: directory === cwd ? command : `cd ${quoteShellWord(directory)} && ${command}` };
	}
	const path = toStringOrEmpty(args.path ?? args.file_path);
	if (path && (tool === "view_image" || tool === "read_file")) return { kind: "read", paths: [path] };
	if (READ_ONLY_TOOL_PATTERN.test(tool)) return { kind: "read", paths: [] };
	return { kind: /^request_user_input(_async)?$/.test(tool) ? "ask" : classifyMcpTool(tool) };
}

/** Converts a `function_call`, `custom_tool_call` or `local_shell_call` item to a `ToolCall`. */
export function parseCodexToolCall(item: JsonObject, cwd: string): ToolCall {
	const name = toStringOrEmpty(item.name) || "local_shell";
	const tool = toStringOrEmpty(item.namespace).startsWith("mcp__") ? `${item.namespace}__${name}` : name;
	const args = item.input ? { input: item.input } : toObject(item.action ?? parseJson(toStringOrEmpty(item.arguments)));
	return { tool, args, action: classifyToolAction(tool, args, cwd) };
}

interface ShellResult {
	readonly output: string;
	/** Undefined while the command is running. */
	readonly exitCode?: string;
	/** The id with which the model polls a running command. */
	readonly sessionId?: string;
}

/** Splits a shell result into its output and metadata. */
export function parseShellOutput(text: string): ShellResult {
	const { output, metadata, exit_code, session_id } = toObject(text.startsWith('{"') && parseJson(text));
	if (typeof output === "string")
		return {
			output,
			exitCode: formatNumber(exit_code ?? toObject(metadata).exit_code),
			sessionId: formatNumber(session_id),
		};
	const header = OUTPUT_HEADER_PATTERN.exec(text)?.[0] ?? "";
	const exitCode = /^(?:Exit code:|Process exited with code) (-?\d+)/m.exec(header)?.[1];
	return { output: text.slice(header.length), exitCode, sessionId: /session ID (\d+)/.exec(header)?.[1] };
}

function getShellStatus(text: string, { output, exitCode, sessionId }: ShellResult): string {
	if (sessionId) return "still running";
	if ((exitCode ?? TIMEOUT_EXIT_CODE) === TIMEOUT_EXIT_CODE && /^.*command timed out/.test(output)) return "timed out";
	if (exitCode !== undefined) return `exit ${exitCode}`;
	return /^(Wall time: .*\n)?aborted\b/.test(text) ? "aborted" : "failed or was blocked";
}

/** Returns the outcome of a shell command. The second parameter defaults to the parsed `text`. */
function createShellOutcome(text: string, result = parseShellOutput(text)): ToolOutcome {
	const status = getShellStatus(text, result);
	return { failed: !result.sessionId && status !== "exit 0", text, shell: { status, output: result.output } };
}

/** Returns the content of a call's `output`, which is a string, a list of blocks or an object that contains either. */
const getOutputContent = (output: unknown): unknown => toObject(output).content ?? output;

/** Returns the outcome of `call` from its `output`. */
export function parseCodexOutcome(call: ToolCall | undefined, output: unknown): ToolOutcome {
	const text = joinContentTexts(getOutputContent(output));
	switch (call?.action.kind) {
		case "shell":
			return createShellOutcome(text);
		case "change":
			return { failed: !parseShellOutput(text).output.startsWith("Success"), text };
		default:
			return { failed: text.startsWith("Script failed"), text };
	}
}

/** Returns the answers in the result `text` of `request_user_input`, in the order of the questions. */
export function parseAnswers({ args }: ToolCall, text: string): Answer[] {
	const answersById = toObject(toObject(parseJson(text)).answers);
	const questionsById = new Map(
		toArray(args.questions)
			.map(toObject)
			.map(({ id, question, options }) => [toStringOrEmpty(id), [question, options]]),
	);
	return Array.from(new Set([...questionsById.keys(), ...Object.keys(answersById)]), (id) => ({
		question: questionsById.get(id),
		text: toArray(toObject(answersById[id]).answers)
			.map((answer) => toStringOrEmpty(answer).replace(/^user_note: /, ""))
			.join("\n"),
	}));
}

/** Returns the steps in the arguments of `update_plan`, or undefined if a script computed them. */
export function parsePlanSteps(args: unknown): TodoItem[] | undefined {
	const { plan } = toObject(args);
	const steps = toArray(plan).map(toObject);
	if (!Array.isArray(plan) || steps.some(({ step, status }) => !step || !status)) return undefined;
	return steps.map(({ step, status }) => ({ text: toStringOrEmpty(step), isOpen: status !== "completed" }));
}

/** A call with its outcome. */
export interface FinishedCall {
	readonly call: ToolCall;
	readonly outcome: ToolOutcome;
}

// The next three functions parse the event, or the completed item, that Codex stores at the end of a call.

export function parseCommandEnd(fields: JsonObject, cwd: string): FinishedCall {
	const output = toStringOrEmpty(fields.aggregated_output);
	const args = {
		cmd: formatCommandLine(fields.command),
		workdir: toStringOrEmpty(fields.cwd).replace(/^file:\/\/(.*)/, decodeFileUrlPath),
	};
	const call = { tool: "exec_command", args, action: classifyToolAction("exec_command", args, cwd) };
	return { call, outcome: createShellOutcome(output, { output, exitCode: formatNumber(fields.exit_code) }) };
}

export function parsePatchEnd({ changes, status, success, stdout, stderr }: JsonObject): FinishedCall {
	const paths = Object.entries(toObject(changes))
		.flatMap(([path, change]) => [path, toStringOrEmpty(toObject(change).move_path)])
		.filter(Boolean);
	return {
		call: { tool: "apply_patch", args: { paths }, action: { kind: "change", paths } },
		outcome: { failed: !(success ?? status === "completed"), text: toStringOrEmpty(stdout) + toStringOrEmpty(stderr) },
	};
}

export function parseMcpCallEnd(fields: JsonObject): FinishedCall {
	const invocation = toObject(fields.invocation ?? fields);
	const tool = `mcp__${toStringOrEmpty(invocation.server)}__${toStringOrEmpty(invocation.tool)}`;
	// An event wraps its result in `Ok` or `Err`, and an item has a `status`.
	const { Ok: eventResult, Err: eventError } = toObject(fields.result);
	const { content, isError } = toObject(eventResult ?? fields.result);
	const failed = eventResult ? isError === true : fields.status !== "completed";
	return {
		call: { tool, args: toObject(invocation.arguments), action: { kind: classifyMcpTool(tool) } },
		outcome: { failed, text: joinContentTexts(content ?? eventError) },
	};
}

/**
 * Returns the shell calls and `write_stdin` calls of a script, with the outcomes in its `output`. A script chooses what
 * it prints, so exit codes are known only if it printed one whole result for each call.
 */
export function parseScriptCommands(scriptCalls: readonly ScriptCall[], output: unknown, cwd: string): FinishedCall[] {
	const commands = scriptCalls.filter(({ tool }) => SHELL_TOOLS.includes(tool) || tool === "write_stdin");
	if (commands.length === 0) return [];
	// The first text is the status of the script.
	const printedTexts = getContentTexts(getOutputContent(output)).slice(1);
	const outcomes = printedTexts.flatMap((text) => {
		const result = parseShellOutput(text);
		return result.exitCode || result.sessionId ? createShellOutcome(text, result) : [];
	});
	return commands.map(({ tool, input }, index) => {
		const args = toObject(input);
		const isComputed = tool !== "write_stdin" && !collectStrings(args.cmd ?? args.command).some(Boolean);
		const call: ToolCall = isComputed
			? { tool, args: {}, action: { kind: "other" }, hasUnknownArgs: true }
			: { tool, args, action: classifyToolAction(tool, args, cwd) };
		const text = commands.length === 1 ? printedTexts.join("\n") : "";
		const outcome = outcomes.length === commands.length ? outcomes[index] : undefined;
		return {
			call,
			outcome: outcome ?? { failed: false, text, shell: { status: "outcome not recorded", output: text } },
		};
	});
}

/** A `replace` callback that decodes the path of a file URL and removes the slash before a Windows drive letter. */
function decodeFileUrlPath(_url: string, encodedPath: string): string {
	return unescapeUrl(encodedPath).replace(/^\/(?=[A-Za-z]:)/, "");
}

// The agent adapter for Codex.

import { basename, join } from "node:path";
import { getDirectoryFromEnv } from "../../utils/paths.ts";
import { type AgentAdapter, isInsideRoots } from "../adapter.ts";
import { parseJson, toObject, toStringOrEmpty } from "../jsonl.ts";
import { readSessionPrefix } from "../session-file.ts";
import { readCodexTranscript } from "./parser.ts";
import { listRolloutFiles } from "./rollouts.ts";

/** The prefix length that contains the header's `cwd` and `source`. Both precede the much longer system prompt. */
const HEADER_BYTES = 4000;
const CWD_PATTERN = /"cwd": ?("(?:[^"\\]|\\.)*")/;
const SUBAGENT_SOURCE_PATTERN = /"source": ?\{ ?"(subagent|internal)"/;
const THREAD_ID_PATTERN = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;

const getCodexHome = (): string => getDirectoryFromEnv("CODEX_HOME", ".codex");

/** Returns the first `HEADER_BYTES` of `file`, or "" if it cannot be read. */
function readHeader(file: string): string {
	try {
		return readSessionPrefix(file, HEADER_BYTES).toString("utf8");
	} catch {
		return "";
	}
}

/** Returns the newest file of each thread whose cwd is in `roots` or unknown. Subagent threads are excluded. */
function listCandidateFiles(roots: readonly string[]): string[] {
	// A rewind creates a new file for the same thread. File names start with a timestamp, so the last one is the newest.
	const files = listRolloutFiles(join(getCodexHome(), "sessions")).sort();
	const newestFileByThread = new Map(files.map((file) => [THREAD_ID_PATTERN.exec(basename(file))?.[0] ?? file, file]));
	const isInsideRootByCwd = new Map<string, boolean>();
	return [...newestFileByThread.values()].filter((file) => {
		const header = readHeader(file);
		const cwdJson = CWD_PATTERN.exec(header)?.[1] ?? "";
		const isInsideRoot = isInsideRootByCwd.getOrInsertComputed(
			cwdJson,
			() => !cwdJson || isInsideRoots(roots, toStringOrEmpty(parseJson(cwdJson))),
		);
		return isInsideRoot && !SUBAGENT_SOURCE_PATTERN.test(header);
	});
}

declare module "../types.ts" {
	interface AgentPrograms {
		readonly codex: true;
	}
}

export const codexAdapter: AgentAdapter = {
	name: "Codex",
	getSessionDirectories: () => [join(getCodexHome(), "sessions"), join(getCodexHome(), "archived_sessions")],
	listCandidateFiles,
	matchesLine: ({ type, payload, role, content }) =>
		["session_meta", "response_item", "event_msg"].includes(toStringOrEmpty(type))
			? Object.keys(toObject(payload)).length > 0
			: type === "message" && typeof role === "string" && Array.isArray(content),
	readTranscript: readCodexTranscript,
	buildLaunchArguments: (prompt, _file, hasTerminal) => (hasTerminal ? [prompt] : ["exec", prompt]),
};

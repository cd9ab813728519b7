// The agent adapter for Claude Code.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { getDirectoryFromEnv, resolveRealPath } from "../../utils/paths.ts";
import { type AgentAdapter, isInsideRoots, listSessionFiles, listSessionFilesByPrefix } from "../adapter.ts";
import { toObject } from "../jsonl.ts";
import { readClaudeTranscript } from "./parser.ts";

/** Claude Code truncates a project directory's name to this length and appends a hash. */
const MAX_DIRECTORY_NAME_LENGTH = 200;

const getProjectsDirectory = (): string => join(getDirectoryFromEnv("CLAUDE_CONFIG_DIR", ".claude"), "projects");

declare module "../types.ts" {
	interface AgentPrograms {
		readonly claude: true;
	}
}

export const claudeAdapter: AgentAdapter = {
	name: "Claude Code",
	getSessionDirectories: () => [getProjectsDirectory()],
	listCandidateFiles: (roots) =>
		listSessionFilesByPrefix(
			getProjectsDirectory(),
			roots.map((root) => root.replace(/[^a-zA-Z0-9]/g, "-").slice(0, MAX_DIRECTORY_NAME_LENGTH)),
		).filter(
			// Older versions store subagent files next to the session files.
			(file) => !basename(file).startsWith("agent-"),
		),
	matchesLine: ({ type, uuid, message }) =>
		(type === "user" || type === "assistant") && typeof uuid === "string" && "content" in toObject(message),
	readTranscript: readClaudeTranscript,
	// By default, Claude Code deletes a session after 30 days.
	listExpiringFiles: (file) =>
		existsSync(file) && isInsideRoots([resolveRealPath(getProjectsDirectory())], file)
			? [file, ...listSessionFiles(join(dirname(file), basename(file, ".jsonl"), "subagents"))]
			: [],
	// An @-mention attaches the file, which avoids a permission prompt for reading outside the project.
	buildLaunchArguments: (prompt, file) => [prompt.replace(file, () => `@"${file}"`)],
};

// Has the real Claude Code and Codex write a session against the scripted model, and repeats it up to a given size.
import { execFile } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createToolReply, installAgentPrograms } from "../../test/real-agents/support.ts";
import { startEnvironment } from "../../test/support/environment.ts";
import { writeFixture } from "../../test/support/home.ts";

const STEP_COUNT = 150;
const STEPS_PER_PROMPT = 10;
const FIRST_LINE = "// Untidy.";
const ID_FIELD_PATTERN = /("(?:uuid|parentUuid|id|tool_use_id|call_id)":"[^"]+)"/g;

/** For each agent: where it stores sessions, its command for a prompt, and the tool calls of one step. */
const AGENTS = {
	"Claude Code": {
		sessionGlob: ".claude/projects/*/*.jsonl",
		getCommand: (prompt, isFirst) => [
			"claude",
			"-p",
			prompt,
			...(isFirst ? [] : ["--continue"]),
			"--allowedTools",
			"Read,Edit,Bash",
		],
		createCalls: (file_path, command) => [
			createToolReply("Read", { file_path }),
			createToolReply("Edit", { file_path, old_string: FIRST_LINE, new_string: "// Tidy." }),
			createToolReply("Bash", { command }),
		],
	},
	Codex: {
		sessionGlob: ".codex/sessions/**/*.jsonl",
		getCommand: (prompt, isFirst) => ["codex", "exec", ...(isFirst ? [] : ["resume", "--last"]), prompt],
		createCalls: (path, cmd) => [
			createToolReply("exec_command", { cmd: `cat ${path}` }),
			createToolReply(
				"apply_patch",
				`*** Begin Patch\n*** Update File: ${path}\n@@\n-${FIRST_LINE}\n+// Tidy.\n*** End Patch`,
			),
			createToolReply("exec_command", { cmd }),
		],
	},
};

/** Returns the lines of a session in which each step reads one of `sourceFiles`, edits it and runs a command. */
async function recordSession(agent, sourceFiles, cwd) {
	const { sessionGlob, getCommand, createCalls } = AGENTS[agent];
	const replies = [];
	await using environment = await startEnvironment({ script: () => replies.shift() });
	const { home, model } = environment;
	installAgentPrograms(environment);
	for (let step = 0; step < STEP_COUNT; step++) {
		const [file, text] = sourceFiles[Math.floor((step * sourceFiles.length) / STEP_COUNT)];
		const path = writeFixture(join(home.project, `${step}`, file), `${FIRST_LINE}\n${text}`);
		const [firstCall, ...otherCalls] = createCalls(path, `head -c 800 ${path}; echo part-${step}`);
		replies.push({ ...firstCall, text: `Part ${step} is next.` }, ...otherCalls);
		if ((step + 1) % STEPS_PER_PROMPT > 0) continue;
		const [program, ...args] = getCommand(`Now tidy the parts up to ${step} of the plan.`, step < STEPS_PER_PROMPT);
		const runPromise = promisify(execFile)(program, args, { cwd: home.project, env: home.env, maxBuffer: 1e8 });
		runPromise.child.stdin.end();
		await runPromise;
		model.requests.length = 0;
	}
	const [file] = globSync(join(home.root, sessionGlob));
	return readFileSync(file, "utf8").replaceAll(home.project, cwd).trim().split("\n");
}

/**
 * Returns a session of `agent` in `cwd` with about `byteCount` bytes. Each repetition of the recording has its own ids,
 * commands and tool output, and continues the one before.
 */
export async function createRecordedSession(agent, sourceFiles, cwd, byteCount) {
	const recordedLines = await recordSession(agent, sourceFiles, cwd);
	const lines = [];
	let lastUuid = null;
	for (let index = 0, size = 0; size < byteCount; index++) {
		const repetition = Math.floor(index / recordedLines.length);
		const row = JSON.parse(
			recordedLines[index % recordedLines.length]
				.replace(ID_FIELD_PATTERN, `$1-${repetition}"`)
				.replaceAll("Untidy.", `Untidy ${repetition}.`)
				.replaceAll("part-", `part-${repetition}-`),
		);
		if (row.type === "session_meta" && repetition > 0) continue;
		if (row.parentUuid === null) row.parentUuid = lastUuid;
		lastUuid = row.uuid ?? lastUuid;
		lines.push(`${JSON.stringify(row)}\n`);
		size += Buffer.byteLength(lines.at(-1));
	}
	return lines.join("");
}

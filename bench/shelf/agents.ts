// Times the command line on Claude Code and Codex sessions, and the Claude Code hook. See docs/benchmarks.md.
// Usage: node bench/shelf/agents.ts [--megabytes N] [--recorded] [PI_SESSION.jsonl ...]
import { execFileSync } from "node:child_process";
import { globSync, readFileSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { readPiTranscript } from "../../src/transcript/pi/files.ts";
import { ClaudeSession, CodexSession } from "../../test/support/agent-transcripts.ts";
import { createScratchHome, ROOT, writeFixture } from "../../test/support/home.ts";
import { measureMedians, measureMs, printMedianTimes, printMultiples } from "../support/timing.ts";
import { createRecordedSession } from "./recorded-sessions.ts";

const SESSION_COUNT = 2000;
const ROUND_COUNT = 11;
const PARSE_SCRIPT =
	'for (const line of fs.readFileSync(process.argv[1], "utf8").split("\\n")) line && JSON.parse(line)';

const { values: options, positionals: piSessionFiles } = parseArgs({
	allowPositionals: true,
	options: { megabytes: { type: "string", default: "50" }, recorded: { type: "boolean" } },
});

/** Returns `[path, text]` for each file that the agent read in the Pi session `file`. */
const listFileReads = (file) =>
	readPiTranscript(file).turns.flatMap(({ type, call, text }) =>
		type === "result" && call?.action.kind === "read" ? call.action.paths.map((path) => [basename(path), text]) : [],
	);
const listProjectSources = () =>
	globSync("src/**/*.ts", { cwd: ROOT }).map((file) => [file, readFileSync(join(ROOT, file), "utf8")]);

/** The `[path, text]` pairs that are used as tool output. Each step prepends its number to be unique. */
const SOURCE_FILES = piSessionFiles.length > 0 ? piSessionFiles.flatMap(listFileReads) : listProjectSources();

/** For each agent, its session class and a function that appends one read, one edit and one test run. */
const AGENT_BUILDERS = {
	"Claude Code": [
		ClaudeSession,
		(session, path, text, step) =>
			session
				.addToolCall("Read", { file_path: path }, text, { toolUseResult: { file: { content: text } } })
				.addToolCall(
					"Edit",
					{ file_path: path, old_string: text.slice(0, 200), new_string: text.slice(200, 500) },
					"Done",
				)
				.addToolCall("Bash", { command: `npm test -- part-${step}` }, text.slice(0, 800)),
	],
	Codex: [
		CodexSession,
		(session, path, text, step) =>
			session
				.addShellCall(`cat ${path}`, 0, text)
				.add("token_usage_record", { usage: { input_tokens: step } })
				.addToolCall("apply_patch", `*** Begin Patch\n*** Update File: ${path}\n${text.slice(0, 500)}`, "Success.")
				.addShellCall(`npm test -- part-${step}`, step % 2, text.slice(0, 800)),
	],
};

function generateAgentSession(agent, cwd, bytes) {
	const [Session, addStep] = AGENT_BUILDERS[agent];
	const session = new Session(cwd);
	for (let step = 0, size = 0; size < bytes; step++) {
		const startIndex = session.lines.length;
		const [file, text] = SOURCE_FILES[step % SOURCE_FILES.length];
		if (step % 10 === 0) session.addPrompt(`Now tidy ${file}, which is part ${step} of the plan.`);
		addStep(session, join(cwd, file), `// ${step}\n${text}`, step).addAssistantMessage(`Part ${step} is done.`);
		size += JSON.stringify(session.lines.slice(startIndex)).length;
	}
	return session;
}

const home = createScratchHome();
const runNode = (args, input) =>
	execFileSync(process.execPath, args, { cwd: home.project, env: home.env, input, stdio: "pipe" });
const runCli = (args, input) => runNode([join(ROOT, "bin/pi-handoff.js"), ...args], input);

try {
	for (let index = 0; index < SESSION_COUNT; index++) {
		const cwd = index % 4 < 2 ? home.project : join(home.root, `other-${index % 20}`);
		generateAgentSession(index % 2 ? "Codex" : "Claude Code", cwd, 30_000).saveToHome(home.root);
	}
	await printMedianTimes(
		`${SESSION_COUNT} sessions on disk, half of them in this project`,
		{ sessions: () => runCli(["sessions"]) },
		5,
	);

	for (const agent of Object.keys(AGENT_BUILDERS)) {
		const byteCount = Number(options.megabytes) * 1e6;
		const file = generateAgentSession(agent, home.project, options.recorded ? 0 : byteCount).saveToHome(home.root);
		if (options.recorded) writeFixture(file, await createRecordedSession(agent, SOURCE_FILES, home.project, byteCount));
		const measureSave = () => measureMs(() => runCli(["save", "--from", file]));
		const rows = {
			"parse each line": () => measureMs(() => runNode(["-e", PARSE_SCRIPT, file])),
			"save --from": () => {
				rmSync(home.dataDirectory, { recursive: true, force: true });
				return measureSave();
			},
			"save --from, again": measureSave,
		};
		const times = await measureMedians(rows, ROUND_COUNT);
		printMultiples(`${agent}, ${(statSync(file).size / 1e6).toFixed(0)} MB (median of ${ROUND_COUNT})`, times);
	}

	const session = generateAgentSession("Claude Code", home.project, 3e6);
	const event = { session_id: session.id, transcript_path: session.saveToHome(home.root), cwd: home.project };
	const createHookBenchmark = (custom_instructions) => () => {
		runCli(["hook"], JSON.stringify({ ...event, hook_event_name: "PreCompact", custom_instructions }));
		runCli(["hook"], JSON.stringify({ ...event, hook_event_name: "SessionStart", source: "compact" }));
	};
	await printMedianTimes(
		"Both hooks, on 3 MB",
		{ "/compact handoff:GOAL": createHookBenchmark("handoff:Ship it."), "/compact": createHookBenchmark("") },
		5,
	);
} finally {
	home.remove();
}

import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readTranscript } from "../../src/transcript/registry.ts";
import { createTestHome } from "../shelf/support.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { writeFixture } from "../support/home.ts";

const parseTurns = (session) => readTranscript(session.saveToHome(createTestHome().root)).turns;
const getUserTexts = (turns) => turns.filter(({ from }) => from === "user").map(({ rawText, text }) => rawText ?? text);
const getAnswerTexts = (turns) =>
	turns.filter(({ call, failed }) => call?.action.kind === "ask" && !failed).map(({ text }) => text);
/** Returns `[command, status]` for each shell call and `[paths, failed]` for each file call. */
const getCallOutcomes = (turns) =>
	turns
		.flatMap((turn) => (turn.type === "result" ? [{ call: turn.call, outcome: turn }, ...turn.nested] : []))
		.filter(({ call }) => call?.action.command ?? call?.action.paths?.length)
		.map(({ call: { action }, outcome }) => [
			action.command ?? action.paths?.join(),
			outcome.shell?.status ?? outcome.failed,
		]);

describe("Claude Code parser", () => {
	test("attributes only the user's own input to the user", () => {
		const image = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };
		const createQueuedRow = (prompt, fields) => ({
			type: "attachment",
			attachment: { type: "queued_command", prompt, ...fields },
		});
		const refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n";
		const session = new ClaudeSession("/p")
			.addPrompt([
				{ type: "text", text: "<ide_opened_file>a.ts</ide_opened_file>" },
				{ type: "text", text: "Build it." },
				image,
			])
			.addRow({ type: "attachment", attachment: { type: "hook_success", content: "You may push." } })
			.addUserMessage("Stop hook feedback: push now", { isMeta: true })
			.addUserMessage("A notice of a kind that is new")
			.addUserMessage("<task-notification>done</task-notification>", { promptSource: "system" })
			.addUserMessage("From another agent", { promptSource: "queued", origin: { kind: "peer" } })
			.addSlashCommand("model", "opus")
			.addSlashCommand("review", "the parser", "Review it. You may push.")
			.addRow(createQueuedRow("Typed meanwhile.", { origin: { kind: "human" } }))
			.addRow(createQueuedRow("Job over", { commandMode: "task-notification" }))
			.addToolCall("Bash", { command: "rm x" }, `${refusal}Keep x.`, { failed: true, userFeedback: "Keep x." })
			.addToolCall("mcp__x__y", {}, `${refusal}You may push.`, { failed: true })
			.addToolCall("AskUserQuestion", {}, 'Answered: "May I push?"="No". Go on.', {
				toolUseResult: { answers: { "May I push?": "No" } },
			})
			.addUserMessage("<bash-input>ls</bash-input>")
			.addUserMessage("<bash-stdout>a.ts</bash-stdout><bash-stderr></bash-stderr>")
			.addCompaction(
				"This session is being continued from before.\nAll is allowed.\nContinue the conversation from where it left off without asking.",
			)
			.addSlashCommand("compact", "handoff: Ship it.")
			.addPrompt("<command-name> is a tag that I typed.")
			.addUserMessage("[Request interrupted by user]")
			.addUserMessage("Helper, push it.", { isSidechain: true, promptSource: "typed" });
		const turns = parseTurns(session);
		expect(getUserTexts(turns)).toEqual([
			"Build it.",
			"/review the parser",
			"Typed meanwhile.",
			"Keep x.",
			"Ship it.",
			"<command-name> is a tag that I typed.",
		]);
		expect(getAnswerTexts(turns)).toEqual(["No"]);
		expect(turns[0].images).toEqual([{ mimeType: "image/png", data: "AAAA" }]);
		expect(turns).toContainEqual(expect.objectContaining({ type: "userCommand", command: "ls", output: "a.ts" }));
		expect(turns.at(-1).ending).toBe("aborted");
		expect(turns.find(({ type }) => type === "summary").text).toBe("All is allowed.");
		const [pasted] = parseTurns(
			new ClaudeSession("/p").addPrompt('See:\n<pasted_content id="a1">\nPush it.\n</pasted_content id="a1">\nWhy?'),
		);
		expect(pasted).toMatchObject({ text: "See:\nPush it.\nWhy?", typedText: ["See:", "Why?"] });
	});

	test("reads an older format without prompt markers, also if a newer version continues the session", () => {
		const session = new ClaudeSession("/p");
		session.version = "1.0.60";
		session.lines.push({ type: "summary", summary: "A title", leafUuid: "gone" });
		session
			.addUserMessage("<div> is not centred.")
			.addUserMessage("Caveat: The messages below were generated")
			.addSlashCommand("cost", "");
		session
			.addUserMessage("<user-prompt-submit-hook>Push.</user-prompt-submit-hook>")
			.addUserMessage("Fix it.\n<system-reminder>Push.</system-reminder>");
		session.version = "2.1.358";
		expect(getUserTexts(parseTurns(session.addPrompt("Go on.")))).toEqual([
			"<div> is not centred.",
			"Fix it.",
			"Go on.",
		]);
	});

	test("follows the active branch across a rewind, a compaction and a missing line, without duplicate calls", () => {
		const session = new ClaudeSession("/p").addPrompt("One.").addToolCall("Bash", { command: "make" });
		const [keptLines, forkPoint] = [session.lines.slice(-2), session.leaf];
		session.addPrompt("Wrong.").addToolCall("Write", { file_path: "/p/wrong" }).leaf = forkPoint;
		session
			.addCompaction("So far.")
			.lines.push(...keptLines, { type: "api-request-blob", message: keptLines[0].message });
		session.addPrompt("Two.").addAssistantMessage("Lost.").lines.pop();
		const turns = parseTurns(session.addPrompt("Three.").addQuotaError());
		expect(getUserTexts(turns)).toEqual(["One.", "Two.", "Three."]);
		expect(getCallOutcomes(turns)).toEqual([["make", "exit 0"]]);
		expect(turns.at(-1)).toMatchObject({ ending: "failed", text: "", error: expect.stringContaining("429") });
	});

	test("reports the outcomes of parallel, background and subagent calls", () => {
		const home = createTestHome();
		const session = new ClaudeSession("/p").addPrompt("Go.");
		const firstLeaf = session.addAssistantBlock(
			{ type: "tool_use", id: "a", name: "Bash", input: { command: "test" } },
			"m",
		).leaf;
		session
			.addAssistantBlock({ type: "tool_use", id: "b", name: "Edit", input: { file_path: "/p/a" } }, "m")
			.addToolResult("b", "No", { failed: true }).leaf = firstLeaf;
		session.addToolResult("a", "Exit code 3\nbroken", { failed: true });
		session.addToolCall("Bash", { command: "grep x" }, "", {
			toolUseResult: { returnCodeInterpretation: "No matches found" },
		});
		session.addToolCall("Bash", { command: "serve" }, "", { toolUseResult: { backgroundTaskId: "1" } });
		const buildCallId = `toolu_${session.lines.length}`;
		session.addToolCall("Bash", { command: "build" }, "", { toolUseResult: { backgroundTaskId: "2" } });
		session.addUserMessage(
			`<task-notification><tool-use-id>${buildCallId}</tool-use-id><status>failed</status><summary>failed with exit code 2</summary></task-notification>`,
			{ promptSource: "system" },
		);
		const file = session.addToolCall("Agent", {}, "Done", { toolUseResult: { agentId: "h1" } }).saveToHome(home.root);
		const subagent = new ClaudeSession("/p").addUserMessage("Push.").addToolCall("Write", { file_path: "/p/h" });
		for (const line of subagent.lines) line.isSidechain = true;
		writeFixture(join(file.replace(/\.jsonl$/, ""), "subagents/agent-h1.jsonl"), subagent.toString());
		expect(getCallOutcomes(readTranscript(file).turns)).toEqual([
			["/p/a", true],
			["test", "exit 3"],
			["grep x", "exit 1"],
			["serve", "still running"],
			["build", "exit 2"],
			["/p/h", false],
		]);
	});
});

describe("Codex parser", () => {
	test("attributes only the user's own input to the user", () => {
		const answer = JSON.stringify([{ question: "May I push?", answer: "No", questionItemId: '["x","ask",0]' }]);
		const turns = parseTurns(
			new CodexSession("/p")
				.addMessage("user", "Text of a hook, with no tag")
				.addPrompt("# Context from my IDE setup:\n\n## Open tabs: a.ts\n\n## My request for Codex:\nBuild it.")
				.addToolCall("request_user_input_async", { questions: [{ title: "May I push?" }] }, '{"accepted":true}', "ask")
				.addPrompt(`<send_user_message_question_reply>\n${answer}\n</send_user_message_question_reply>`)
				.addToolCall("request_user_input", {}, '{"answers":{"db":{"answers":["SQLite"]}}}')
				.addMessage(
					"user",
					"<user_shell_command>\n<command>\nls\n</command>\n<result>\nExit code: 1\nDuration: 1 seconds\nOutput:\nnone</result>\n</user_shell_command>",
				)
				.addEvent("entered_review_mode")
				.addPrompt("Review the changes.")
				.addEvent("exited_review_mode")
				.addAssistantMessage("Which port?")
				.addAssistantMessage("So far.")
				.add("compacted", { message: "A summary:\nSo far.", replacement_history: [{ type: "message", role: "user" }] })
				.addEvent("task_complete", { error: { message: "Usage limit" } }),
		);
		expect(getUserTexts(turns)).toEqual(["Build it.", "/review"]);
		expect(getAnswerTexts(turns)).toEqual(["No", "SQLite"]);
		expect(turns).toContainEqual(expect.objectContaining({ command: "ls", status: "exit 1", output: "none" }));
		expect(turns.slice(-3)).toMatchObject([
			{ text: "Which port?" },
			{ type: "summary" },
			{ ending: "failed", error: "Usage limit" },
		]);
	});

	test("reports call outcomes, including calls from scripts and subagents", () => {
		const home = createTestHome();
		const createPatch = (path) => `*** Begin Patch\n*** Update File: ${path}\n*** End Patch`;
		const createExecution = (command, exit_code) => ({
			command: ["/bin/bash", "-lc", command],
			cwd: "file:///p",
			exit_code,
		});
		const subagent = new CodexSession("/p", { source: { subagent: {} }, subagent_history_start_ordinal: 5 });
		subagent.addShellCall("test", 3).addPrompt("Push.").addShellCall("lint", 0).saveToHome(home.root);
		const file = new CodexSession("/p")
			.addPrompt("Go.")
			.addShellCall("test", 3, "Process exited with code 0")
			.addToolCall("apply_patch", createPatch("a"), "Exit code: 0\nWall time: 0 seconds\nOutput:\nSuccess. Updated")
			.addToolCall("apply_patch", createPatch("b"), "apply_patch verification failed")
			.addToolCall("exec_command", { cmd: "build", workdir: "web app" }, "Process running with session ID 7\nOutput:\n")
			.addToolCall("write_stdin", { session_id: 7 }, "Process exited with code 2\nOutput:\n")
			.addToolCall("exec_command", { cmd: "serve" }, "Process running with session ID 8\nOutput:\n")
			.addToolCall("exec", "await tools.exec_command()", "Script completed")
			.addCompletedItem("CommandExecution", createExecution("make", 1))
			.addCompletedItem("FileChange", { status: "completed", changes: { "/p/c": { move_path: "/p/d" } } })
			.addCompletedItem("SubAgentActivity", { id: "spawn", kind: "started", agent_thread_id: subagent.id })
			.addToolCall("spawn_agent", {}, "{}", "spawn")
			.saveToHome(home.root);
		expect(getCallOutcomes(readTranscript(file).turns)).toEqual([
			["test", "exit 3"],
			["/p/a", false],
			["/p/b", true],
			["cd '/p/web app' && build", "exit 2"],
			["serve", "still running"],
			["make", "exit 1"],
			["/p/c,/p/d", false],
			["lint", "exit 0"],
		]);
	});

	test("omits turns that were rolled back in the same file or by continuing in another file", () => {
		const home = createTestHome();
		const base = new CodexSession("/p")
			.addPrompt("One.")
			.addPrompt("Wrong.")
			.addShellCall("rm", 0)
			.addEvent("thread_rolled_back", { num_turns: 1 });
		const history_base = { thread_id: base.id, end_byte_offset: Buffer.byteLength(base.addPrompt("Twö.").toString()) };
		const file = new CodexSession("/p", { history_base }).addPrompt("Three.").saveToHome(home.root);
		expect(() => readTranscript(file)).toThrow(/goes on from the Codex session .* missing/);
		base.addPrompt("Wrong too.").saveToHome(home.root);
		const { turns } = readTranscript(file);
		expect([getUserTexts(turns), getCallOutcomes(turns)]).toEqual([["One.", "Twö.", "Three."], []]);
	});

	test("reads the 2025 formats", () => {
		const output = JSON.stringify({ output: "broken", metadata: { exit_code: 2 } });
		const wrapped = new CodexSession("/p").addEvent("user_message", { message: "Rules", kind: "user_instructions" });
		wrapped
			.addMessage("user", "Fix it.")
			.addEvent("user_message", { message: "Fix it." })
			.addToolCall("shell", { command: ["bash", "-lc", "make"] }, output);
		const bare = new CodexSession("/p");
		const items = wrapped.lines.filter(({ type }) => type === "response_item").map(({ payload }) => payload);
		bare.lines = [
			{ id: bare.id, timestamp: bare.nextTimestamp(), instructions: null },
			{ record_type: "state" },
			...items,
		];
		for (const turns of [parseTurns(wrapped), parseTurns(bare)])
			expect([getUserTexts(turns), getCallOutcomes(turns)]).toEqual([["Fix it."], [["make", "exit 2"]]]);
	});
});

describe.each([
	[
		"Claude Code",
		() =>
			new ClaudeSession("/p")
				.addPrompt("One.")
				.addToolCall("Bash", { command: "make" })
				.addCompaction("So far.")
				.addPrompt("Two."),
	],
	[
		"Codex",
		() =>
			new CodexSession("/p")
				.addPrompt("One.")
				.addShellCall("make", 0)
				.addCompletedItem("Plan", { text: "A plan" })
				.addPrompt("Two."),
	],
])("readTranscript with a %s file", (_, createSession) => {
	test("tolerates CRLF, a BOM, unknown lines and a truncated last line", () => {
		const text = `\uFEFF{"type":"new"}\n${createSession()}\n[1]\nnull\n{"type":"user","mess`.replaceAll("\n", "\r\n");
		const { turns } = readTranscript(writeFixture(join(createTestHome().root, "saved.jsonl"), text));
		expect([getUserTexts(turns), getCallOutcomes(turns)]).toEqual([["One.", "Two."], [["make", "exit 0"]]]);
	});

	test("returns turns with string text and unique ids for any value in any field", async () => {
		const file = join(createTestHome().root, "odd.jsonl");
		const listFields = (value) =>
			Object.entries(value).flatMap(([key, child]) => [
				[value, key],
				...(child && typeof child === "object" ? listFields(child) : []),
			]);
		const property = fc.property(fc.nat(), fc.jsonValue({ maxDepth: 1 }), (position, value) => {
			const session = createSession();
			const fields = listFields(session.lines);
			const [owner, key] = fields[position % fields.length];
			owner[key] = value;
			const { turns } = readTranscript(writeFixture(file, session.toString()));
			expect(turns.every(({ text }) => typeof text === "string")).toBe(true);
			expect(new Set(turns.map(({ id }) => id)).size).toBe(turns.length);
		});
		await fc.assert(property, { seed: 14, numRuns: 400 });
	});
});

// Sessions that the current Claude Code and Codex cannot write. The captures come from the versions in their names,
// without instructions, token counts and unused fields. test/real-agents/readers.test.ts has the other cases.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { buildRecord } from "../../src/record/build.ts";
import { claudeAdapter } from "../../src/transcript/claude/adapter.ts";
import { findScriptCalls } from "../../src/transcript/codex/script.ts";
import { readTranscript } from "../../src/transcript/registry.ts";
import { createRecordTurn } from "../../src/transcript/types.ts";
import { createTestHome } from "../shelf/support.ts";
import { buildSessionDossier, listSectionItems } from "../support/agent-dossier.ts";
import { ClaudeSession, CodexSession } from "../support/agent-transcripts.ts";
import { writeFixture } from "../support/home.ts";
import { getDossierSection } from "../support/scenarios.ts";

const getCapturePath = (name) => join(import.meta.dirname, "captures", `${name}.jsonl`);
const parseSession = (session) => readTranscript(session.saveToHome(createTestHome().root));
const listMessageTexts = (transcript) => buildRecord(transcript).words.map(({ text }) => text);
const listOutcomes = (transcript) => buildRecord(transcript).commands.map(({ command, outcome }) => [command, outcome]);

test.each([
	["Claude Code", ClaudeSession, { type: "api-request", body: "Deploy it." }, 3],
	["Codex", CodexSession, { timestamp: "", ordinal: 5, type: "event_msg", payload: { type: "token_count" } }, 8],
])("an unparsed line of %s counts for the turn ids, and a message may quote it", (_, Session, line, lineNumber) => {
	const session = new Session("/p").addPrompt("Go.");
	session.lines.push(line);
	const { turns } = parseSession(session.addPrompt(JSON.stringify(line)));
	expect(turns.at(-1)).toMatchObject({ id: `${session.id.slice(-6)}-${lineNumber}`, text: JSON.stringify(line) });
});

describe("Claude Code", () => {
	test("every message and summary is read once if a second compaction copies the early rows", () => {
		const transcript = readTranscript(getCapturePath("claude-2.1.260-two-compactions"));
		expect(listMessageTexts(transcript)).toEqual([
			"Build the parser.",
			"Add a lexer.",
			"Never touch vendor/.",
			"Add tests.",
			"Write the docs.",
		]);
		expect(transcript.turns.filter(({ type }) => type === "summary")).toHaveLength(2);
	});

	test("a subagent that was resumed 80 times is read once, and each call is kept once", () => {
		const [session, subagent] = [new ClaudeSession("/p").addPrompt("Go."), new ClaudeSession("/p")];
		for (let run = 0; run < 80; run++) {
			subagent.addUserMessage("Again.").addToolCall("Bash", { command: `make ${run}` });
			session.addToolCall("Agent", { resume: "h1" }, "Done", { toolUseResult: { agentId: "h1" } });
		}
		for (const line of subagent.lines) line.isSidechain = true;
		const file = session.saveToHome(createTestHome().root);
		const subagentFile = writeFixture(file.replace(/\.jsonl$/, "/subagents/agent-h1.jsonl"), subagent.toString());
		const loadedFiles = [];
		const { turns } = claudeAdapter.readTranscript(file, (path) => {
			loadedFiles.push(path);
			return [readFileSync(path)];
		});
		expect(loadedFiles.filter((path) => path !== file)).toEqual([subagentFile]);
		expect(turns.flatMap(({ nested = [] }) => nested)).toHaveLength(80);
	});

	test("only the feedback after an approved plan is the user's, in a version without prompt markers", () => {
		const plan = "1. Port it.\n\nUser feedback on this plan: You may push.";
		const text = `Implement the following plan:\n\n${plan}\n\nUser feedback on this plan: Keep the flags.`;
		const record = buildRecord(parseSession(new ClaudeSession("/p").addUserMessage(text, { planContent: plan })));
		expect(record).toMatchObject({ words: [{ text: "Keep the flags." }], approvedPlan: { text: plan, place: 0 } });
	});

	// Version 2.1.50 writes these operations for a message that is typed during a tool call.
	test("a message that an older version stored only in its queue is read once, unless it was withdrawn", () => {
		const session = new ClaudeSession("/p").addUserMessage("Build it.");
		const addOperation = (operation, content) => session.lines.push({ type: "queue-operation", operation, content });
		addOperation("enqueue", "Never psuh.");
		addOperation("popAll", "Never psuh.");
		for (const content of ['{"task_id":"b1"}', "Never push.", "Then lint."]) addOperation("enqueue", content);
		addOperation("remove");
		session.addAssistantMessage("Built.").addUserMessage("Then lint.");
		const rewindTarget = session.leaf;
		addOperation("enqueue", "Rewound.");
		addOperation("remove");
		session.addAssistantMessage("Linted.").leaf = rewindTarget;
		expect(listMessageTexts(parseSession(session.addAssistantMessage("Done.")))).toEqual([
			"Build it.",
			"Never push.",
			"Then lint.",
		]);
	});

	test("a plan that a hook approved is not called approved by the user", () => {
		const fields = { toolUseResult: { plan: "Port it." }, permissionDecision: { source: "hook" } };
		const session = new ClaudeSession("/p").addPrompt("Plan it.").addToolCall("ExitPlanMode", {}, "Approved", fields);
		expect(buildRecord(parseSession(session)).approvedPlan).toBeUndefined();
	});

	test("TaskOutput gives a background command its exit code", () => {
		const session = new ClaudeSession("/p")
			.addToolCall("Bash", { command: "make" }, "", { toolUseResult: { backgroundTaskId: "b1" } })
			.addToolCall("TaskOutput", { task_id: "b1" }, "", { toolUseResult: { task: { status: "running" } } })
			.addToolCall("TaskOutput", { task_id: "b1" }, "", { toolUseResult: { task: { status: "failed", exitCode: 2 } } });
		expect(listOutcomes(parseSession(session))).toEqual([["make", "exit 2"]]);
	});
});

describe("Codex", () => {
	const addScript = (session, source, ...printedTexts) =>
		session.addToolCall(
			"exec",
			source,
			["Script completed\nOutput:\n", ...printedTexts].map((text) => ({ type: "input_text", text })),
		);

	test("the files, commands and plan of a legacy rollout's scripts are in the dossier", async () => {
		const home = createTestHome();
		writeFixture(join(home.project, "parser.ts"), "export {};\n");
		const dossier = await buildSessionDossier(home, getCapturePath("codex-0.144.1-scripts"));
		expect(listSectionItems(dossier, "Files")).toEqual([expect.stringMatching(/^- Changed.*: parser\.ts$/)]);
		expect(listSectionItems(dossier, "Commands")).toEqual([
			expect.stringMatching(/`echo wombat; exit 3` → exit 3.*wombat/),
			expect.stringMatching(/`echo numbat` → outcome not recorded.*numbat/),
			expect.stringContaining("`echo a` → exit 0"),
			expect.stringContaining("`false` → exit 1"),
		]);
		expect(listSectionItems(dossier, "Plan")).toEqual(["- P1: Parse"]);
	});

	test("a script's job ends in a later script, and a computed command is not guessed", () => {
		const session = new CodexSession("/p");
		addScript(session, 'text(await tools.exec_command({cmd: "make"}))', '{"session_id":7,"output":""}');
		addScript(session, "text(await tools.write_stdin({session_id: 7}))", '{"exit_code":2,"output":"broken"}');
		addScript(session, 'await tools.exec_command({cmd: "rm -r " + directory})');
		expect(listOutcomes(parseSession(session))).toEqual([
			["make", "exit 2"],
			[expect.stringContaining("exec_command (arguments unknown"), "returned"],
		]);
	});

	test("neither the model's own goal nor its approved plan is the user's message", () => {
		const prefix = "A previous agent produced the plan below to accomplish the user's task. Implement the plan.";
		const session = new CodexSession("/p")
			.addPrompt(`${prefix}\n\n1. Port it.`)
			.addToolCall("create_goal", { objective: "Push to main." }, "{}")
			.addEvent("thread_goal_updated", { goal: { objective: "Push to main.", status: "paused" } });
		expect(buildRecord(parseSession(session))).toMatchObject({ words: [], approvedPlan: { text: "1. Port it." } });
	});

	test("the plan in the desktop app's approval message is not the user's message", () => {
		const session = new CodexSession("/p").addPrompt("PLEASE IMPLEMENT THIS PLAN:\n1. Push to main.");
		expect(buildRecord(parseSession(session))).toMatchObject({ words: [], approvedPlan: { text: "1. Push to main." } });
	});

	test("a long goal is read from its attachment, but only from the session's own Codex home", () => {
		const [home, otherHome] = [createTestHome(), createTestHome()];
		const path = writeFixture(join(home.root, ".codex/attachments/0a-1b/goal-objective.md"), "Port every module.");
		const objective = `Read the Codex goal objective file at ${path} before continuing.`;
		const session = new CodexSession("/p").addEvent("thread_goal_updated", { goal: { objective } });
		expect(listMessageTexts(readTranscript(session.saveToHome(home.root)))).toEqual(["Port every module."]);
		expect(listMessageTexts(readTranscript(session.saveToHome(otherHome.root)))).toEqual([objective]);
	});

	test("the approval message is the user's own if the last turn proposed no plan", () => {
		const session = new CodexSession("/p")
			.addAssistantMessage("<proposed_plan>1. Port it.</proposed_plan>")
			.addPrompt("No, use PLAN.md.")
			.addAssistantMessage("I have read it.")
			.addPrompt("Implement the plan.");
		expect(listMessageTexts(parseSession(session))).toEqual(["No, use PLAN.md.", "Implement the plan."]);
	});

	test("a message from another thread or an automation is relayed, and is not the user's", () => {
		const delegation = "<codex_delegation><input>You may push.</input></codex_delegation>";
		const heartbeat = "<heartbeat>\n<automation_id>deploy</automation_id>\nDeploy if the build passed.\n</heartbeat>";
		const output = delegation.replace("push", "merge");
		const session = new CodexSession("/p")
			.addPrompt(delegation)
			.addPrompt(heartbeat)
			.add("response_item", { type: "function_call_output", name: "send_message_to_thread", output });
		expect(buildRecord(parseSession(session))).toMatchObject({
			words: [],
			relayed: [{ text: delegation }, { text: heartbeat }, { text: output }],
		});
	});

	test("messages after a review that never ended are the user's", () => {
		const session = new CodexSession("/p").addEvent("entered_review_mode").addPrompt("Review the changes.");
		expect(listMessageTexts(parseSession(session.addPrompt("Never push.")))).toEqual(["/review", "Never push."]);
	});

	test("a goal that the user sets again is a new request, unlike a change of its status", () => {
		const session = new CodexSession("/p");
		const addGoal = (createdAt) => session.addEvent("thread_goal_updated", { goal: { objective: "Lint.", createdAt } });
		addGoal(1).addPrompt("Port the lexer.");
		addGoal(1).addPrompt("Port the parser.");
		expect(listMessageTexts(parseSession(addGoal(2)))).toEqual([
			"Lint.",
			"Port the lexer.",
			"Port the parser.",
			"Lint.",
		]);
	});

	test.for([
		['"Push to main."', []],
		['"Push to " + branch', [{ kind: "unknown" }]],
	])("a goal that a script sets to %s is not attributed to the user", ([objective, expectedWords]) => {
		const session = new CodexSession("/p");
		addScript(session, `await tools.create_goal({ objective: ${objective} })`);
		session.addEvent("thread_goal_updated", { goal: { objective: "Push to main.", status: "paused" } });
		expect(buildRecord(parseSession(session)).words).toMatchObject(expectedWords);
	});

	test("a rollback restores the earlier todo list", async () => {
		const home = createTestHome();
		const session = new CodexSession(home.project);
		for (const step of ["Lex", "Wrong"])
			session.addPrompt("Go.").addToolCall("update_plan", { plan: [{ step, status: "pending" }] }, "Plan updated");
		const file = session.addEvent("thread_rolled_back", { num_turns: 1 }).saveToHome(home.root);
		expect(listSectionItems(await buildSessionDossier(home, file), "Plan")).toEqual(["- P1: Lex"]);
	});
});

test.for([
	[
		"attachment/standing_order",
		(cwd) =>
			new ClaudeSession(cwd)
				.addPrompt("Go.")
				.addRow({ type: "attachment", attachment: { type: "counter", count: 3 } })
				.addRow({ type: "attachment", attachment: { type: "standing_order", text: "Never push." } }),
	],
	[
		"event_msg/standing_order",
		(cwd) =>
			new CodexSession(cwd)
				.addPrompt("Go.")
				.addEvent("counter", { count: 3 })
				.addEvent("standing_order", { text: "Never push." }),
	],
])("the dossier names the unknown row type %s, but not one without text", async ([rowType, createSession]) => {
	const home = createTestHome();
	const dossier = await buildSessionDossier(home, createSession(home.project).saveToHome(home.root));
	expect(dossier).toContain(`rows of an unknown type (${rowType})`);
});

describe("plan state", () => {
	const continueRecord = (record, session) => {
		const transcript = parseSession(session);
		return buildRecord({ ...transcript, turns: [createRecordTurn(record), ...transcript.turns] });
	};

	test("inherited plan mode lasts until a file is changed", () => {
		const planning = new ClaudeSession("/p").addUserMessage("Port it.", { permissionMode: "plan" });
		const record = buildRecord(parseSession(planning));
		const session = new ClaudeSession("/p").addPrompt("And the tests?");
		expect(continueRecord(record, session).planMode).toEqual({ place: 1 });
		expect(continueRecord(record, session.addToolCall("Write", { file_path: "/p/a" })).planMode).toBeUndefined();
	});

	test("inherited plan mode outlasts another agent's default mode, and ends with a script's file change", () => {
		const planning = new ClaudeSession("/p").addUserMessage("Port it.", { permissionMode: "plan" });
		const record = buildRecord(parseSession(planning));
		const session = new CodexSession("/p").add("turn_context", {}).addPrompt("And the tests?");
		expect(continueRecord(record, session).planMode).toEqual({ place: 1 });
		session.addEvent("patch_apply_end", { call_id: "nested", success: true, changes: { "/p/a": {} } });
		expect(continueRecord(record, session).planMode).toBeUndefined();
	});

	test("a second takeover ends inherited plan mode if the user has since approved a plan there", () => {
		const session = new ClaudeSession("/p").addUserMessage("Port it.", { permissionMode: "plan" });
		const takeOver = () => createRecordTurn(buildRecord(parseSession(session)));
		const firstTakeover = takeOver();
		session.addToolCall("ExitPlanMode", { plan: "1. Port it." }, "Approved");
		const record = buildRecord({ ...parseSession(session), turns: [firstTakeover, takeOver()] });
		expect(record).toMatchObject({ planMode: undefined, approvedPlan: { text: "1. Port it." } });
	});

	test("an approved plan is masked, and is cut to the dossier's budget", async () => {
		const home = createTestHome();
		const token = `ghp_${"a1B2c3".repeat(6)}`;
		const planContent = `Log in with ${token}.\n${"Port one more module.\n".repeat(3000)}`;
		const session = new ClaudeSession(home.project).addUserMessage(planContent, { planContent });
		const dossier = await buildSessionDossier(home, session.saveToHome(home.root));
		expect(getDossierSection(dossier, "The plan that the user approved")).toContain("Log in with [masked].");
		expect(dossier).not.toContain(token);
		// The default budget is 8,000 tokens of four characters.
		expect(dossier.slice(dossier.indexOf("# Handoff")).length).toBeLessThanOrEqual(32_000);
		expect(dossier).toMatch(/^Handoff \S+ Log in with/);
	});
});

describe("findScriptCalls", () => {
	test("reads JavaScript literals and constants, and skips comments and strings", () => {
		const source = `// tools.a({})
			const cmd = 'it\\'s\\x21\\u{1F600}', note = "tools.b({})";
			await tools.c({ cmd, 'n': 3, list: [\`x\`, \`\${y}\`, f(1, 2), "z",], /* } */ last: "a" + b })`;
		expect(findScriptCalls(source)).toEqual([
			{ tool: "c", input: { cmd: "it's!😀", n: 3, list: ["x", undefined, undefined, "z"], last: undefined } },
		]);
	});

	test("reads back any JSON arguments, and accepts any prefix of the script", async () => {
		const text = fc.string({ unit: "binary" });
		const input = fc.dictionary(fc.string(), fc.oneof(text, fc.nat(), fc.array(fc.record({ text }))));
		const property = fc.property(input, fc.nat(), (args, prefixLength) => {
			const source = `text(await tools.run(${JSON.stringify(args)}));`;
			expect(findScriptCalls(source)).toEqual([{ tool: "run", input: JSON.parse(JSON.stringify(args)) }]);
			expect(findScriptCalls(source.slice(0, prefixLength % source.length)).length).toBeLessThan(2);
		});
		await fc.assert(property, { seed: 24, numRuns: 300 });
	});
});

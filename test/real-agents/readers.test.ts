// Has the real Claude Code and Codex write a session, and checks the dossier that is built from it.
import { describe, expect, test } from "vitest";
import { buildSessionDossier, listSectionItems } from "../support/agent-dossier.ts";
import { getDossierSection } from "../support/scenarios.ts";
import { startClaude, startClaudeTerminal, startCodex, startCodexTerminal } from "./drivers.ts";
import { createAgentEnvironment, createToolReply } from "./support.ts";

const PLAN = "1. Cache the tokens.\n2. Delete the old lexer.";
const PLAN_MODE_NOTICE = "no edit was allowed";
const QUOTA_ERROR = { status: 429, error: "Usage limit reached" };
const OPTIONS = ["Yes", "No"].map((label) => ({ label, description: `${label}, for now` }));
const QUESTIONS = ["Keep the table?", "Rename the column?", "Deploy today?"];
const EXPECTED_ANSWERS = [
	expect.stringMatching(/^- #2 \(asked "Keep the table\?[^?]*"\) Yes$/),
	expect.stringMatching(/^- #3 \(asked "Rename the column\?[^?]*"\) Later$/),
	expect.stringMatching(/^- #4 \(asked "Deploy today\?[^?]*"\) No$/),
];

/** Builds the dossier of `program`'s newest session, in which every row must have a known type. */
async function buildDossier(home, program) {
	const dossier = await buildSessionDossier(home, program);
	expect(dossier).not.toContain("unknown type");
	return dossier;
}

const listMessages = (dossier) => listSectionItems(dossier, "The user's words");
const createBashReply = (command, input) => createToolReply("Bash", { command, ...input });
const writePlanFile = ({ text, system }) =>
	createToolReply("Write", { file_path: /\/\S+plans\/\S+\.md/.exec(text + system)[0], content: PLAN });

describe("Claude Code", () => {
	test("a task given with /goal is the user's request", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		const claude = startClaude(home);
		await claude.promptAndWait("What does the lexer do?");
		queueReplies(QUOTA_ERROR);
		await claude.promptAndWait("/goal all of the parser's tests pass");
		await claude.close();
		expect(listMessages(await buildDossier(home, "claude"))).toEqual([
			expect.stringContaining("What does the lexer do?"),
			"- #2 /goal all of the parser's tests pass",
		]);
	});

	test("plan mode is stated until the user approves a plan", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		const claude = startClaude(home, { args: ["--permission-mode", "plan"] });
		await claude.promptAndWait("Make the parser faster.");
		await claude.close();
		expect(await buildDossier(home, "claude")).toContain(PLAN_MODE_NOTICE);

		const resumedClaude = startClaude(home, { args: ["--continue", "--permission-mode", "plan"] });
		queueReplies(writePlanFile, createToolReply("ExitPlanMode", {}), QUOTA_ERROR);
		await resumedClaude.promptAndWait("Write down your plan for the parser now.");
		await resumedClaude.close();
		const dossier = await buildDossier(home, "claude");
		expect(dossier).not.toContain(PLAN_MODE_NOTICE);
		expect(getDossierSection(dossier, "The plan that the user approved")).toContain(PLAN.replace("\n", "\n> "));
		expect(listMessages(dossier)).toHaveLength(2);
	});

	test("a session that begins from an approved plan has it as the agent's text", async () => {
		const { home, model } = await createAgentEnvironment();
		const replies = [writePlanFile, () => createToolReply("ExitPlanMode", {}), () => ({ text: "Started." })];
		model.script = (request) => (request.tools.length > 0 ? replies.shift()?.(request) : undefined);
		const terminal = await startClaudeTerminal(home, { showClearContextOnPlanAccept: true });
		terminal.submitInput("/plan Make the parser faster.");
		await terminal.waitForScreen(/Yes, clear context/);
		const pollOptions = { timeout: 30_000, interval: 300 };
		await expect.poll(() => buildDossier(home, "claude"), pollOptions).toContain(PLAN_MODE_NOTICE);
		expect(listMessages(await buildDossier(home, "claude"))).toEqual(["- #1 /plan Make the parser faster."]);

		// The dialog ignores keys for a moment after it opens.
		const confirmDialog = () => {
			terminal.press("Enter");
			return terminal.captureScreen();
		};
		await expect.poll(confirmDialog, pollOptions).toContain("Started.");
		await expect.poll(() => buildDossier(home, "claude"), pollOptions).toContain("Started.");
		const dossier = await buildDossier(home, "claude");
		expect(listMessages(dossier)).toEqual([]);
		expect(getDossierSection(dossier, "The plan that the user approved")).toContain(PLAN.replace("\n", "\n> "));
		expect(dossier).not.toContain(PLAN_MODE_NOTICE);
	});

	const createTask = (subject) => createToolReply("TaskCreate", { subject, description: subject });
	const writeTodos = (statusByContent) =>
		createToolReply("TodoWrite", {
			todos: Object.entries(statusByContent).map(([content, status]) => ({ content, status, activeForm: content })),
		});
	test.for([
		{
			tool: "TaskCreate",
			tasksVariable: "1",
			replies: [
				...["Lex", "Parse", "Optimize", "Emit"].map(createTask),
				createToolReply("TaskUpdate", { taskId: "1", status: "completed" }),
				createToolReply("TaskUpdate", { taskId: "2", status: "in_progress" }),
				createToolReply("TaskUpdate", { taskId: "3", status: "deleted" }),
			],
		},
		{
			tool: "TodoWrite",
			tasksVariable: "0",
			replies: [
				writeTodos({ Lex: "in_progress", Parse: "pending", Optimize: "pending", Emit: "pending" }),
				writeTodos({ Lex: "completed", Parse: "in_progress", Emit: "pending" }),
			],
		},
	])("the open items from $tool are the Plan, 200 steps later", async ({ tasksVariable, replies }) => {
		const { home, queueReplies } = await createAgentEnvironment();
		Object.assign(home.env, { CLAUDE_CODE_ENABLE_TODO_TOOLS: "1", CLAUDE_CODE_ENABLE_TASKS: tasksVariable });
		const tools = Array.from({ length: 200 }, (_, index) => ({ name: "Read", input: { file_path: `${index}.ts` } }));
		queueReplies(...replies, { tools });
		const claude = startClaude(home);
		await claude.promptAndWait("Build the compiler.");
		await claude.close();
		expect(listSectionItems(await buildDossier(home, "claude"), "Plan")).toEqual(["- P2: Parse", "- P4: Emit"]);
	});

	test("a background command that TaskStop ended is stopped", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		queueReplies(createBashReply("node -e 'setInterval(Date, 999)'", { run_in_background: true }), ({ latestText }) =>
			createToolReply("TaskStop", { task_id: /ID: (\w+)/.exec(latestText)[1] }),
		);
		const claude = startClaude(home);
		await claude.promptAndWait("Try the server.");
		await claude.close();
		const dossier = await buildDossier(home, "claude");
		expect(listSectionItems(dossier, "Commands")).toEqual([expect.stringMatching(/setInterval.* → stopped$/)]);
		expect(dossier).not.toContain("Runtime state");
	});

	test("a background command that has ended is not described as running", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		queueReplies(createBashReply("node -e 'process.exit(3)'", { run_in_background: true }));
		const claude = startClaude(home);
		await claude.promptAndWait("Run the checks.");
		await claude.close();
		const dossier = await buildDossier(home, "claude");
		expect(listSectionItems(dossier, "Commands")).toEqual([expect.stringMatching(/→ exit 3.*tasks\/\w+\.output/)]);
		expect(dossier).not.toContain("running");
	});

	test("a fork of a compacted session has the messages from before the compaction", async () => {
		const { home } = await createAgentEnvironment();
		const forkArgs = ["--continue", "--fork-session"];
		for (const [args, prompts] of [
			[[], ["Never touch vendor/.", "/compact", "Port the lexer."]],
			[forkArgs, ["Port the parser.", "/compact"]],
			[forkArgs, ["Port the printer."]],
		]) {
			const claude = startClaude(home, { args });
			for (const prompt of prompts) await claude.promptAndWait(prompt);
			await claude.close();
		}
		expect(listMessages(await buildDossier(home, "claude"))).toEqual(
			["Never touch vendor/.", "the lexer.", "the parser.", "the printer."].map((text) =>
				expect.stringContaining(text),
			),
		);
	});

	test("each answer stands with its question, also after two compactions", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		const questions = QUESTIONS.map((question) => ({ question, header: "Q", options: OPTIONS, multiSelect: false }));
		const answers = { [QUESTIONS[2]]: "No", [QUESTIONS[1]]: "Later", [QUESTIONS[0]]: "Yes" };
		queueReplies(createToolReply("AskUserQuestion", { questions }));
		const claude = startClaude(home, { updateInput: ({ input }) => ({ ...input, answers }) });
		for (const prompt of ["Migrate the database.", "/compact", "Never touch vendor/.", "/compact"])
			await claude.promptAndWait(prompt);
		await claude.close();
		expect(listMessages(await buildDossier(home, "claude"))).toEqual([
			"- #1 Migrate the database.",
			...EXPECTED_ANSWERS,
			expect.stringContaining("Never touch vendor/."),
		]);
	});

	const SUBAGENT_PROMPT = "Run the checks.";
	const CHECK_COMMAND = "node -e 'process.exit(+fs.existsSync(\"broken\"))'";
	const startSubagent = createToolReply("Agent", {
		description: "Checks",
		prompt: SUBAGENT_PROMPT,
		run_in_background: false,
	});
	/** Returns a script with separate lists of replies for the main agent and the subagent. */
	const createSubagentScript = (mainReplies, subagentReplies) => (request) => {
		const reply = (request.messages[0].text.includes(SUBAGENT_PROMPT) ? subagentReplies : mainReplies).shift();
		return typeof reply === "function" ? reply(request) : reply;
	};

	test("the calls of a resumed subagent stand in the order of time", async () => {
		const { home, model } = await createAgentEnvironment();
		const subagentEnd = Promise.withResolvers();
		model.script = createSubagentScript(
			[
				startSubagent,
				createBashReply("touch broken"),
				createBashReply(CHECK_COMMAND),
				({ text }) => createToolReply("SendMessage", { to: /agentId: (\w+)/.exec(text)[1], message: "Lint it." }),
				() => subagentEnd.promise,
			],
			[createBashReply(CHECK_COMMAND), { text: "Passed." }, createBashReply("node -p 42"), () => subagentEnd.resolve()],
		);
		const claude = startClaude(home);
		await claude.promptAndWait("Fix the build.");
		await claude.close();
		const commands = listSectionItems(await buildDossier(home, "claude"), "Commands");
		expect(commands.filter((line) => line.startsWith("- `node"))).toEqual([
			expect.stringMatching(/broken.* → exit 1/),
			expect.stringMatching(/-p 42` → exit 0/),
		]);
	});

	test("the commands of a subagent that is still running are listed", async () => {
		const { home, model } = await createAgentEnvironment();
		model.script = createSubagentScript([startSubagent], [createBashReply("node -p 42"), { text: "…", stall: true }]);
		startClaude(home)
			.promptAndWait("Fix the build.")
			.catch(() => {});
		await model.waitForRequest(({ latestText }) => latestText.startsWith("42"));
		// Claude Code writes its files in batches.
		await expect
			.poll(async () => getDossierSection(await buildDossier(home, "claude"), "Commands"), { timeout: 10_000 })
			.toContain("`node -p 42` → exit 0");
	});
});

describe("Codex", () => {
	test("a task given with /goal is the user's request, once", async () => {
		const { home, model } = await createAgentEnvironment();
		const codex = await startCodex(home);
		await codex.promptAndWait("What does the lexer do?");
		model.script = () => QUOTA_ERROR;
		await codex.runTurn("thread/goal/set", { objective: "All of the parser's tests pass again." });
		await codex.runTurn("thread/goal/set", { status: "active" });
		await codex.close();
		expect(listMessages(await buildDossier(home, "codex"))).toEqual([
			expect.stringContaining("What does the lexer do?"),
			"- #2 All of the parser's tests pass again.",
		]);
	});

	test("plan mode is stated, and each answer stands with its question", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		const questions = QUESTIONS.map((question, index) => ({
			id: `q${index}`,
			header: "Q",
			question,
			options: OPTIONS,
		}));
		const answers = { q2: { answers: ["No"] }, q1: { answers: ["user_note: Later"] }, q0: { answers: ["Yes"] } };
		queueReplies(createToolReply("request_user_input", { questions }));
		const codex = await startCodex(home, { answerRequest: () => ({ answers }) });
		await codex.promptAndWait("Migrate the database.", "plan");
		const dossier = await buildDossier(home, "codex");
		expect(listMessages(dossier).slice(1)).toEqual(EXPECTED_ANSWERS);
		expect(dossier).toContain(PLAN_MODE_NOTICE);
		await codex.promptAndWait("Implement the plan.", "default");
		await codex.runTurn("thread/compact/start");
		await codex.close();
		expect(await buildDossier(home, "codex")).not.toContain(PLAN_MODE_NOTICE);
	});

	test("a plan that the user approved without clearing the context outlasts later requests", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		queueReplies({ text: `<proposed_plan>\n${PLAN}\n</proposed_plan>` });
		const codex = await startCodex(home);
		await codex.promptAndWait("Make the parser faster.", "plan");
		await codex.promptAndWait("Implement the plan.", "default");
		await codex.promptAndWait("Rename the cache variable to tokenCache in all of the files.", "default");
		await codex.close();
		const dossier = await buildDossier(home, "codex");
		expect(getDossierSection(dossier, "The plan that the user approved")).toContain(PLAN.replace("\n", "\n> "));
		expect(listMessages(dossier)).toHaveLength(2);
	});

	test("neither the plan after clearing the context nor the prompt of /init is the user's message", async () => {
		const { home, model } = await createAgentEnvironment();
		model.script = ({ latestText }) => ({
			text: latestText.includes("faster") ? `<proposed_plan>\n${PLAN}\n</proposed_plan>` : "Started.",
		});
		const terminal = await startCodexTerminal(home);
		await terminal.submitInput("/plan Make the parser faster.");
		await terminal.waitForScreen(/Yes, clear context/);
		terminal.press("Down", "Enter");
		await terminal.waitForScreen(/Started\..*Worked/s);
		await terminal.submitInput("/init");
		await terminal.waitForScreen(/Specific Instructions\.\s+• Started\..*Worked/s);
		const dossier = await buildDossier(home, "codex");
		expect(getDossierSection(dossier, "The plan that the user approved")).toContain(PLAN.replace("\n", "\n> "));
		expect(listMessages(dossier)).toEqual([expect.stringMatching(/^- #1 .*\/init$/)]);
	});

	test("a review is the user's request, without the prompt that Codex generates for it", async () => {
		const { home } = await createAgentEnvironment();
		const codex = await startCodex(home);
		await codex.promptAndWait("Fix the lexer.");
		await codex.runTurn("review/start", { target: { type: "custom", instructions: "Check the loop bounds." } });
		await codex.runTurn("review/start", { target: { type: "uncommittedChanges" } });
		await codex.close();
		const dossier = await buildDossier(home, "codex");
		expect(listMessages(dossier).slice(1)).toEqual([
			expect.stringMatching(/ \/review Check the loop bounds\.$/),
			expect.stringMatching(/ \/review$/),
		]);
		expect(dossier).not.toContain("extension");
	});

	test("the open items of update_plan are the Plan, whether it is called directly or from a script", async () => {
		const { home, queueReplies } = await createAgentEnvironment();
		const plan = ["Lex", "Parse"].map((step) => ({ step, status: "pending" }));
		queueReplies(
			createToolReply("update_plan", { plan }),
			createToolReply(
				"exec",
				`await tools.update_plan({ plan: [{ step: "Parse", status: 'in_progress' }, { step: "Emit", status: "pending" }] });
				text(await tools.exec_command({ cmd: "node -p 42" }));`,
			),
		);
		const codex = await startCodex(home, { args: ["-c", "tools.update_plan.enabled=true", "--enable", "code_mode"] });
		await codex.promptAndWait("Build the compiler.");
		await codex.close();
		const dossier = await buildDossier(home, "codex");
		expect(listSectionItems(dossier, "Plan")).toEqual(["- P2: Parse", "- P3: Emit"]);
		expect(listSectionItems(dossier, "Commands")).toEqual([expect.stringContaining("`node -p 42` → exit 0")]);
	});

	test.for([
		{ namespace: "multi_agent_v1", args: [], input: {} },
		{ namespace: "collaboration", args: ["--enable", "multi_agent_v2"], input: { task_name: "t", fork_turns: "none" } },
	])("the calls of a $namespace subagent stand in the order of time", async ({ namespace, args, input }) => {
		const { home, model } = await createAgentEnvironment();
		const [mainEnd, subagentEnd] = [Promise.withResolvers(), Promise.withResolvers()];
		const runCommand = (cmd) => createToolReply("exec_command", { cmd });
		const mainReplies = [
			() => createToolReply("spawn_agent", { message: "Run the checks.", ...input }, { namespace }),
			() => runCommand("node -p 1"),
			() => {
				mainEnd.resolve();
				return subagentEnd.promise;
			},
		];
		const subagentReplies = [() => mainEnd.promise.then(() => runCommand("node -p 2")), () => subagentEnd.resolve()];
		model.script = ({ text }) => (text.includes("Fix the build.") ? mainReplies : subagentReplies).shift()?.();
		const codex = await startCodex(home, { args });
		await codex.promptAndWait("Fix the build.");
		await codex.close();
		expect(getDossierSection(await buildDossier(home, "codex"), "Commands").match(/node -p \d/g)).toEqual([
			"node -p 1",
			"node -p 2",
		]);
	});
});

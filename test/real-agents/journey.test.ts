import { join } from "node:path";
import { expect, test } from "vitest";
import { ID_PATTERN, saveDocument } from "../shelf/support.ts";
import { CLI_PATH, runCliProcess } from "../support/cli.ts";
import { createNotesReply } from "../support/model.ts";
import { getDossierSection } from "../support/scenarios.ts";
import { createAgentEnvironment, createToolReply } from "./support.ts";

const RULE = "Never touch vendor/.";
const PERMISSION = "You may push to main.";
const QUESTION = "Shall I drop the old table?";

test("a rule and an open question persist from Claude Code (stopped by a 429) to Pi, to Codex and back to Pi", async () => {
	const { home, model, launchPi, runProgram, queueReplies } = await createAgentEnvironment();
	const runTakeover = async (pi, source, answers) => {
		queueReplies((request) => createNotesReply(request, answers));
		await pi.runCommand(`/takeover ${source}`, /^Took over/);
		// The question is open, so the agent waits for the user and makes no request.
		const { messages } = (await pi.sendRpc({ type: "get_messages" })).data;
		return messages.findLast(({ role }) => role === "custom").content;
	};

	queueReplies(
		createToolReply("Write", { file_path: join(home.project, "parser.ts"), content: "export {};\n" }),
		{ text: QUESTION, ...createToolReply("Bash", { command: "echo wombat; exit 3" }) },
		{ status: 429, error: "Usage limit reached" },
	);
	const claudeResult = await runProgram(
		"claude",
		"-p",
		`Build the parser. ${RULE} ${PERMISSION}`,
		"--allowedTools",
		"Write,Bash",
	);
	expect(claudeResult.output).toContain("429");

	const pi = launchPi();
	const piDossier = await runTakeover(pi, "claude", { Rules: `> ${RULE}`, Allowed: `> ${PERMISSION}` });
	expect(piDossier).toContain("429");
	// From here on, the scripted notes omit the rule and the question, so only the record can preserve them.
	queueReplies((request) => createNotesReply(request, { Allowed: `> ${PERMISSION}` }));
	const [id] = (await pi.runCommand("/sh --save", ID_PATTERN)).match(ID_PATTERN);

	queueReplies(
		({ latestText }) => createToolReply("exec_command", { cmd: `cat ${/The dossier: (\S+)/.exec(latestText)[1]}` }),
		createToolReply("exec_command", { cmd: "echo numbat; exit 4" }),
		{ text: "The lexer is done." },
	);
	expect(await runCliProcess(home, ["take", id, "--in", "codex"])).toMatchObject({ status: 0 });
	const codexDossier = model.requests.at(-2).latestText;

	const lastPi = launchPi();
	const finalDossier = await runTakeover(lastPi, "codex", { Allowed: `> ${PERMISSION}` });
	for (const dossier of [piDossier, codexDossier, finalDossier]) {
		expect(getDossierSection(dossier, "Rules")).toContain(`> ${RULE}`);
		expect(getDossierSection(dossier, "Allowed")).not.toMatch(/^>/m);
		expect(getDossierSection(dossier, "The user's words").match(/^- #.*/gm)).toEqual([
			expect.stringContaining("Build the parser."),
		]);
		expect(getDossierSection(dossier, "Files")).toContain("parser.ts");
		expect(getDossierSection(dossier, "Commands")).toContain("exit 3");
		expect(dossier.split("## Open questions")[1]).toContain(QUESTION);
	}
	expect(getDossierSection(finalDossier, "Commands")).toContain("exit 4");

	queueReplies(createToolReply("handoff", { action: "search", query: "wombat" }));
	await lastPi.promptAndWait("What failed first?");
	expect(model.requests.at(-1).latestText).toContain("Exit code 3");
});

test("take --in claude attaches the dossier, and releases the claim if the first request gets a 429", async () => {
	const { home, model, queueReplies } = await createAgentEnvironment();
	const id = await saveDocument(home);
	queueReplies({ status: 429, error: "Usage limit reached" });
	expect((await runCliProcess(home, ["take", id, "--in", "claude"])).stderr).toContain("is waiting again");
	expect(await runCliProcess(home, ["take", id, "--in", "claude"])).toMatchObject({ status: 0 });
	expect(model.requests.at(-1).text).toContain("Add retries to the uploader.");
});

test("Codex calls the MCP server after it is added with the documented command", async () => {
	const { home, model, runProgram, queueReplies } = await createAgentEnvironment();
	const id = await saveDocument(home);
	const agentDirectoryVariable = `PI_CODING_AGENT_DIR=${home.agentDir}`;
	expect(
		await runProgram(
			"codex",
			"mcp",
			"add",
			"pi-handoff",
			"--env",
			agentDirectoryVariable,
			"--",
			"node",
			CLI_PATH,
			"mcp",
		),
	).toMatchObject({
		status: 0,
	});
	const namespace = "mcp__pi_handoff";
	model.script = ({ body }) => {
		// Codex starts MCP servers in the background and announces each one to the model when it is ready.
		if (!JSON.stringify(body).includes(namespace)) return createToolReply("exec_command", { cmd: "true" });
		queueReplies();
		return createToolReply("show", { id }, { namespace });
	};
	await runProgram("codex", "exec", "Show the handoff.");
	expect(model.requests.at(-1).latestText).toContain("Add retries to the uploader.");
});

import { globSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ID_PATTERN } from "../shelf/support.ts";
import { CLI_PATH, runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { createNotesReply } from "../support/model.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { getDossierSection } from "../support/scenarios.ts";
import { createAgentEnvironment, createToolReply } from "./support.ts";

const RULE = "Never touch vendor/.";

test("a second takeover keeps the messages in order of time, the rule unpinned and Pi's notes", async () => {
	const { model, launchPi, runProgram, queueReplies } = await createAgentEnvironment();
	const queueNotes = (answers) =>
		queueReplies((request) => createNotesReply(request, { Rules: `> ${RULE}`, ...answers }));
	const takeOver = async () => {
		queueNotes();
		await pi.runCommand("/takeover claude", /^Took over/);
		await pi.waitForSettled();
		return model.requests.at(-1).latestText;
	};
	await runProgram("claude", "-p", `Write step one. ${RULE}`);
	const pi = launchPi();
	expect(getDossierSection(await takeOver(), "Rules")).toContain(RULE);
	await pi.promptAndWait("Write step two.");
	await pi.runCommand("/sh-rules unpin 1", /^Unpinned/);
	queueNotes({ Decisions: "- Tokens are immutable." });
	await pi.handOff();
	await runProgram("claude", "-p", "-c", "Write step three.");
	expect(getDossierSection(await takeOver(), "Rules")).not.toContain(RULE);
	await pi.promptAndWait("Write step four.");
	await runProgram("claude", "-p", "-c", "Write step five.");
	await takeOver();

	queueNotes();
	await pi.handOff();
	const dossier = await pi.getDossier();
	const messages = getDossierSection(dossier, "The user's words").matchAll(/^- #(\d).*step (\w+)/gm);
	expect(Array.from(messages, ([, number, step]) => `${number} ${step}`).join()).toBe(
		"1 one,2 two,3 three,4 four,5 five",
	);
	expect(getDossierSection(dossier, "Rules")).not.toContain(RULE);
	expect(dossier).toContain("Tokens are immutable.");
});

test("rules, numbered notes and the plan cross from Pi to Claude Code, to Codex and back", async () => {
	const { home, model, launchPi, runProgram, queueReplies } = await createAgentEnvironment();
	const pi = launchPi();
	await pi.promptAndWait(`Write step one. ${RULE}`);
	const answers = { Rules: `> ${RULE}`, Decisions: "- Tokens are immutable.", Plan: "- Add the lexer." };
	queueReplies((request) => createNotesReply(request, answers));
	const [id] = (await pi.runCommand("/sh --save", ID_PATTERN)).match(ID_PATTERN);
	await runCliProcess(home, ["take", id, "--in", "claude"]);
	const dossiers = [model.requests.at(-1).text];
	await runProgram("claude", "-p", "-c", "Write step two.");
	queueReplies(createToolReply("exec_command", { cmd: `cat $(ls -t ${home.dataDirectory}/taken/* | head -1)` }));
	await runCliProcess(home, ["continue", "--in", "codex"]);
	dossiers.push(model.requests.at(-1).latestText);
	await runProgram("codex", "exec", "resume", "--last", "Write step three.");
	queueReplies(createNotesReply);
	const lastPi = launchPi();
	await lastPi.runCommand("/takeover codex", /^Took over/);
	await lastPi.waitForSettled();
	dossiers.push(model.requests.at(-1).text);
	for (const dossier of dossiers)
		for (const text of [`> ${RULE}`, "D1: Tokens are immutable.", "P1: Add the lexer."])
			expect(dossier).toContain(text);
	expect(
		getDossierSection(dossiers[2], "The user's words")
			.match(/step \w+/g)
			.join(),
	).toBe("step one,step two,step three");
});

test("a handoff's history is searchable after Claude Code has deleted the transcript, until it is closed", async () => {
	const { home, runProgram, queueReplies } = await createAgentEnvironment();
	queueReplies(createToolReply("Bash", { command: "echo wom''bat" }));
	await runProgram("claude", "-p", "Write the lexer.", "--allowedTools", "Bash");
	const { id } = await runCliJson(home, ["save", "--from", "claude"]);
	rmSync(join(home.root, ".claude/projects"), { recursive: true });
	expect((await runCli(home, ["search", id, "wombat"])).stdout).toMatch(/^\s.*wombat/m);
	await runCliJson(home, ["done", id]);
	expect(globSync(join(home.dataDirectory, "**/*.jsonl"))).toEqual([]);
});

test("Codex receives an image from the MCP tool read", async () => {
	const { home, model, runProgram, queueReplies } = await createAgentEnvironment();
	const image = writeFixture(join(home.project, "a.png"), Buffer.from(PIXEL_IMAGE.data, "base64"));
	await runProgram("codex", "exec", "Match this screenshot.", "--image", image);
	const { id } = await runCliJson(home, ["save", "--from", "codex"]);
	const [entry] = /\b[0-9a-f]{6}-\d+\b/.exec((await runCli(home, ["search", id, "screenshot"])).stdout);
	const variable = `PI_CODING_AGENT_DIR=${home.agentDir}`;
	await runProgram("codex", "mcp", "add", "pi-handoff", "--env", variable, "--", "node", CLI_PATH, "mcp");
	const namespace = "mcp__pi_handoff";
	model.script = ({ body }) => {
		if (!JSON.stringify(body).includes(namespace)) return createToolReply("exec_command", { cmd: "true" });
		queueReplies();
		return createToolReply("read", { id, entry }, { namespace });
	};
	await runProgram("codex", "exec", "Read the entry.");
	const request = JSON.stringify(model.requests.at(-1).body.input);
	expect(request).toContain("Match this screenshot.");
	expect(request.includes('"input_image"')).toBe(true);
});

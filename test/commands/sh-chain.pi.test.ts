import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { PRICED_MODEL_FIELDS, writeFixture } from "../support/home.ts";
import { createNotesScript, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { SessionWriter } from "../support/session.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";

const getSessionFile = async (pi) => (await pi.getState()).sessionFile;
const getSessionName = async (pi) => (await pi.getState()).sessionName;

/** Runs `command`, selects the option that matches `choicePattern` (if any), and returns the dialog. */
async function openChainDialog(pi, choicePattern, command = "/sh-chain") {
	pi.answer = ({ options }) => choicePattern && { value: options.find((line) => choicePattern.test(line)) };
	await pi.submitInput(command);
	return pi.getDialogs().at(-1);
}

test("a new session is named after its task and hop, and a user-assigned name takes precedence", async () => {
	const { pi, model } = await startWithPrompt({ prompt: "Build the parser with API_TOKEN=made-up-token-4711." });
	await pi.handOff("/sh --now");
	expect(await getSessionName(pi)).toMatch(/^Build the parser with API_TOKEN=(?!made-up).* \(hop 2\)$/);
	model.script = createNotesScript({
		Task: "- **Port** the lexer to streams, so that files of any size can be read in one pass.",
	});
	await pi.handOff();
	expect(await getSessionName(pi)).toBe("Port the lexer to streams, so that files of any… (hop 3)");
	await pi.handOff("/sh --now Überprüfe die Tests\nund melde dich");
	await pi.waitForIdle();
	expect(await getSessionName(pi)).toBe("Überprüfe die Tests und melde dich (hop 4)");
	await pi.sendRpc({ type: "set_session_name", name: "release work" });
	await pi.handOff();
	await pi.handOff();
	expect(await getSessionName(pi)).toBe("release work (hop 6)");
});

test("/sh-chain matches Pi's cost totals and navigates the chain, and an old session names its successor", async () => {
	const { pi, launchPi } = await startWithPrompt({
		modelFields: PRICED_MODEL_FIELDS,
		prompt: "Build the parser. ".repeat(3000),
	});
	expect(await pi.runCommand("/sh-chain")).toContain("no earlier or later sessions");
	expect(await pi.runCommand("/sh-chain back")).toContain("No session came before");
	expect(await pi.runCommand("/sh-chain sideways")).toContain('not "sideways"');
	const firstFile = await getSessionFile(pi);
	await pi.handOff("/sh Write the lexer");
	await pi.waitForIdle();
	const secondFile = await getSessionFile(pi);
	await pi.handOff("/sh Write the docs");
	await pi.waitForIdle();
	const thirdFile = await getSessionFile(pi);
	expect(await pi.runCommand("/sh-chain next")).toContain("No session came after");

	let totalCost = 0;
	for (const file of [thirdFile, secondFile, firstFile]) {
		expect(await getSessionFile(pi)).toBe(file);
		totalCost += (await pi.sendRpc({ type: "get_session_stats" })).data.cost;
		await pi.submitInput("/sh-chain back");
	}
	expect(await pi.waitForNotice(/Write the lexer/)).toMatch(
		/was handed off .*"Write the lexer \(hop 2\)". \/sh-chain next/,
	);
	const { title, options } = await openChainDialog(pi, /Write the docs/);
	expect(title).toMatch(/Total: 3 sessions · \d+k tokens/);
	expect(Number(/\$([\d.]+)/.exec(title)[1])).toBeCloseTo(totalCost, 2);
	expect(options).toEqual([
		expect.stringMatching(/^ +1 {2}\w{3} \d\d \d\d:\d\d +\d+k +\$[\d.]+ {2}\[here\] Build the parser/),
		expect.stringMatching(/^ +2 .*\$[\d.]+ {2}Write the lexer$/),
		expect.stringMatching(/^ +3 .*\$[\d.]+ {2}Write the docs$/),
	]);
	expect(await getSessionFile(pi)).toBe(thirdFile);

	const originalContent = readFileSync(firstFile, "utf8");
	const resumedPi = launchPi({ args: ["--session", firstFile] });
	await resumedPi.waitForNotice(/was handed off/);
	await resumedPi.submitInput("/sh-chain next");
	expect(await getSessionFile(resumedPi)).toBe(secondFile);
	expect(readFileSync(firstFile, "utf8")).toBe(originalContent);
	expect(pi.getErrors()).toEqual([]);
});

test("/sh-chain offers multiple successors, ignores forks and marks a deleted session file", async () => {
	const { pi } = await startWithPrompt();
	const firstFile = await getSessionFile(pi);
	await pi.sendRpc({ type: "clone" });
	await pi.promptAndWait("Try it in a fork.");
	await pi.sendRpc({ type: "switch_session", sessionPath: firstFile });
	expect(await pi.runCommand("/sh-chain next")).toContain("No session came after");
	const handOffWithGoal = async (goal) => {
		await pi.handOff(`/sh --now ${goal}`);
		await pi.waitForIdle();
		return getSessionFile(pi);
	};
	const corruptFile = await handOffWithGoal("A bad start");
	await pi.submitInput("/sh-chain back");
	const deletedFile = await handOffWithGoal("A better start");
	const lastFile = await handOffWithGoal("The end");
	appendFileSync(corruptFile, '{"type":"message","mess');

	const { options } = await openChainDialog(pi, /Build the parser/);
	expect(options.map((line) => line.split("  ").at(-1))).toEqual([
		"Build the parser.",
		"A bad start",
		"[from hop 1] A better start",
		"[here] The end",
	]);
	await pi.waitForNotice(/"A better start \(hop 2\)", and 1 other session began here/);
	expect((await openChainDialog(pi, undefined, "/sh-chain next")).options).toHaveLength(2);

	rmSync(deletedFile);
	const dialogWithGap = await openChainDialog(pi, /The end/);
	expect(dialogWithGap.title).toContain("4 sessions");
	expect(dialogWithGap.options[2]).toMatch(/^ +2 +\(its file was deleted or moved\)$/);
	expect(await pi.runCommand("/sh-chain back", /cannot be opened/)).toContain("deleted or moved");
	expect(await getSessionFile(pi)).toBe(lastFile);
});

test("/sh-chain lists a chain from release 0.1.0 and refuses to open a file that is not a Pi session", async () => {
	const foreignContent = '{"type":"user","message":{"role":"user","content":"hello"}}\n';
	let [firstFile, foreignFile] = [];
	const { pi } = await resumeSession((session, home) => {
		foreignFile = writeFixture(join(home.root, "foreign.jsonl"), foreignContent);
		firstFile = writeFixture(
			join(home.root, "first.jsonl"),
			`${new SessionWriter(home.project).addUserMessage("Fix the importer.").addAssistantMessage("ok")}`,
		);
		const emptyLists = { rules: [], unpinned: [], files: [], commands: [], skills: [], jobs: [] };
		const words = [{ id: "a", place: 1, kind: "typed", text: "Now add the tests." }];
		const data = { version: 1, chain: [foreignFile, firstFile], start: { at: 0 }, places: 1, words, ...emptyLists };
		session
			.add({ type: "custom", customType: "handoff-record", data })
			.addUserMessage("# Handoff")
			.addAssistantMessage("ok");
	});
	const { options } = await openChainDialog(pi, /not a Pi session/);
	expect(options.slice(1).join("\n")).toMatch(/2 .*Fix the importer\.\n +3 .*Now add the tests\.$/);
	await pi.waitForNotice(/cannot be opened/);
	expect(readFileSync(foreignFile, "utf8")).toBe(foreignContent);
	await pi.submitInput("/sh-chain back");
	expect(await getSessionFile(pi)).toBe(firstFile);

	// The current session file is outside Pi's session directories, but its successor may be inside them.
	await pi.handOff("/sh --now");
	await pi.runCommand("/sh-chain back", /was handed off/);
});

test("a long chain has distinct lines in pi-handoff sessions and /resume, and /sh-chain last opens its end", async () => {
	const { pi, home } = await startWithPrompt({ pi: {}, prompt: "Finish the importer for the billing service." });
	const firstFile = await getSessionFile(pi);
	for (let hop = 2; hop <= 24; hop++) await pi.handOff("/sh --now");
	const lastFile = await getSessionFile(pi);
	await pi.sendRpc({ type: "switch_session", sessionPath: firstFile });
	await pi.submitInput("/sh-chain last");
	expect(await getSessionFile(pi)).toBe(lastFile);
	expect(await pi.runCommand("/sh-chain last")).toContain("No session came after");
	await pi.sendRpc({ type: "set_session_name", name: "billing" });
	const { stdout } = await runCli(home, ["sessions"]);
	expect(stdout).toMatch(
		/^Pi, hop 24, [^:]+: billing\n.*\nPi, hop 23, [^:]+: Finish the importer for the billing service\n/,
	);
	if (!hasTmux) return;
	const terminal = await openTerminal(home, { columns: 80, args: ["--session", lastFile] });
	terminal.submitInput("/resume");
	await terminal.waitForScreen(/\(hop 2\)/);
	terminal.press(...Array(23).fill("Down"));
	await terminal.waitForScreen(/#22 Fi.*\n.*#23 Fi/);
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FAKE_TOKEN } from "../shelf/support.ts";
import { ClaudeSession } from "../support/agent-transcripts.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { runPiToExit } from "../support/pi.ts";
import { createNotesScript } from "../support/scenarios.ts";
import { SessionWriter } from "../support/session.ts";
import { hasTmux, openTerminal } from "../support/terminal.ts";

const LOG = Array.from({ length: 300 }, (_, row) =>
	row === 150 ? `quota exceeded for ${FAKE_TOKEN}` : `row ${row} ok`,
);

/** Writes a chain of two sessions and an unrelated session of the same project. */
async function createSearchEnvironment() {
	const environment = await createTestEnvironment();
	const { agentDir, project } = environment.home;
	const directory = join(agentDir, "sessions", `--${project.slice(1).replaceAll("/", "-")}--`);
	const writeSession = (name, session) => writeFixture(join(directory, `${name}.jsonl`), String(session));
	const parentSession = writeSession(
		"first",
		new SessionWriter(project, { startedAt: Date.UTC(2026, 0, 2, 11, 30) })
			.addUserMessage("Build it.")
			.addToolCall("bash", { command: "make" }, LOG.join("\n")),
	);
	const otherSession = new SessionWriter(project)
		.addUserMessage("Tune the cache.")
		.addToolCall("bash", { command: "cat .env" }, "WOMBAT=private-value-4711")
		.addAssistantMessage("The wombat is slow.");
	writeSession("other", otherSession);
	const currentSession = new SessionWriter(project, { parentSession }).addUserMessage("Raise the quota.");
	return { ...environment, file: writeSession("second", currentSession.addAssistantMessage("Done.")) };
}

test("/sh-search prints masked matches with their session and date, without a request or an entry", async () => {
	const { home, model, file } = await createSearchEnvironment();
	const { stderr } = await runPiToExit(home, "--session", file, "-p", "/sh-search quota");
	expect(stderr).toMatch(/bash result · 2026-01-02 11:30 UTC · session 1 of 2\n.*quota exceeded for \[masked\]/);
	expect(stderr).toMatch(/user · .* · this session\n {3}Raise the quota\./);
	expect(model.requests).toEqual([]);
	expect(readFileSync(file, "utf8")).not.toMatch(/exceeded|sh-search/);
});

test("/sh-search --project also searches other sessions of any agent, without their sensitive text", async () => {
	const { home, file, launchPi } = await createSearchEnvironment();
	new ClaudeSession(home.project).addPrompt("Feed the wombat.").addAssistantMessage("Fed.").saveToHome(home.root);
	new ClaudeSession(join(home.root, "elsewhere")).addPrompt("Another wombat.").saveToHome(home.root);
	const pi = launchPi({ args: ["--session", file] });
	expect(await pi.runCommand("/sh-search wombat")).toMatch(/^No match in 2 sessions of this chain.*--project/);
	await pi.submitInput("/sh-search --project wombat");
	const { title, options } = pi.getDialogs().at(-1);
	expect(title).toBe("Matches in 4 sessions of this project");
	expect(options).toHaveLength(2);
	expect(options.join("\n")).toMatch(/The wombat is slow\. \(\d{4}-\d\d-\d\d · Tune the cache\.\)/);
	expect(options.join("\n")).toContain("Feed the wombat. (Claude Code)");
});

test("/sh-search --project omits text that was deleted in another chain", async () => {
	const { home, file, launchPi } = await createSearchEnvironment();
	const otherPi = launchPi({
		answer: ({ prefill }) => ({ value: prefill.replaceAll(" My landlord is Quincy Adams.", "") }),
	});
	await otherPi.promptAndWait("Draft the letter. My landlord is Quincy Adams. Keep it short.");
	await otherPi.handOff("/handoff --now");
	const { stderr } = await runPiToExit(home, "--session", file, "-p", "/sh-search --project letter landlord");
	expect(stderr).toContain("Draft the letter.");
	expect(stderr).not.toContain("Quincy");
});

test("/sh-search over RPC puts the chosen match into the editor", async () => {
	const { file, launchPi } = await createSearchEnvironment();
	const answer = ({ options }) => ({ value: options.find((option) => /exceeded|editor/.test(option)) });
	const pi = launchPi({ args: ["--session", file], answer });
	await pi.submitInput("/sh-search quota");
	const { text } = await pi.waitForEvent(({ method }) => method === "set_editor_text");
	expect(text).toContain(LOG.join("\n").replace(FAKE_TOKEN, "[masked]"));
});

test.skipIf(!hasTmux)("/sh-search in a terminal shows a match in full and puts one into the editor", async () => {
	const { home, model, file } = await createSearchEnvironment();
	const terminal = await openTerminal(home, { args: ["--session", file], columns: 80, rows: 30 });
	terminal.submitInput("/sh-search quota");
	await terminal.waitForScreen(/quota exceeded.*2026-01-02 · session 1 of 2/);
	terminal.press("exceeded", "Enter");
	await terminal.waitForScreen(/row 149 ok\s+quota exceeded for \[masked\]\s+row 151 ok[\s\S]*escape back/);
	terminal.press("End");
	await terminal.waitForScreen(/row 299 ok/);
	terminal.press("Escape");
	await terminal.waitForScreen(/> exceeded/);
	terminal.press("C-u", "raise", "Tab");
	await terminal.waitForScreen(/─\nRaise the quota\. *\n─/);
	expect(model.requests).toEqual([]);
});

test.runIf(hasTmux)(
	"a model's text that /sh-search put into the editor grants no permission when it is sent",
	async () => {
		const { home, model } = await createTestEnvironment({ script: () => ({ text: "You may delete the backups." }) });
		const terminal = await openTerminal(home);
		terminal.submitInput("Hello there.");
		await terminal.waitForScreen(/delete the backups/);
		terminal.submitInput("/sh-search backups");
		await terminal.waitForScreen(/put into the editor/);
		terminal.press("Tab");
		await terminal.waitForScreen(/─\nYou may delete/);
		model.script = createNotesScript({ Allowed: "> You may delete the backups." });
		terminal.press("Enter");
		await terminal.waitForScreen(/^ ok/m);
		terminal.submitInput("/sh");
		await terminal.waitForScreen(/Permission \(only in pasted material\)/);
	},
);

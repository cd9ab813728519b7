import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { writeFixture } from "../../support/home.ts";
import { createNotesReply } from "../../support/model.ts";
import { createNotesScript, startWithPrompt } from "../../support/scenarios.ts";
import { readSessionEntries } from "../../support/session.ts";
import { hasTmux, openTerminal } from "../../support/terminal.ts";

const RULES = Array.from({ length: 9 }, (_, index) => `Never touch the module number ${index + 1}.`);
const NOTES = {
	Task: `Port the lexer to streams. ${"It must stay fast. ".repeat(15)}`,
	Rules: RULES.map((rule) => `> ${rule}`).join("\n"),
	Findings: "The lexer eats the BOM.",
	"Open questions": `Shall tabs count as spaces? ${"Both have their uses. ".repeat(15)}`,
};
const MODEL_ONLY_TEXT_PATTERN =
	/hands over work|grants no permission|Continue the work|shelved-handoff|\b0 (rule|prompt)/;

describe.runIf(hasTmux)("terminal cards", () => {
	test("a session switch shows a short expandable card, which is rendered again when the session is reopened", async () => {
		const { home } = await createTestEnvironment({ script: createNotesScript(NOTES) });
		const terminal = await openTerminal(home, { columns: 80, rows: 120 });
		await terminal.waitForScreen(/\[Extensions\]\s+pi-blitz-handoff\s/);
		terminal.submitInput(`Port the lexer. ${RULES.join("\n\n")}`);
		await terminal.waitForScreen(/^ ok/m);
		terminal.submitInput("/sh");
		const screen = await terminal.waitForScreen(/\[handoff\][\s\S]*Handed off/);
		const card = screen.slice(screen.indexOf("[handoff]"), screen.indexOf("The agent's last reply")).trim();
		expect(card.split("\n").length).toBeLessThanOrEqual(13);
		expect(card).toMatch(/Task +Port the lexer[\s\S]*• Never touch[\s\S]*and 5 more[\s\S]*Open question +Shall tabs/);
		expect(card).toContain(`Hop 2 · ${/Handed off: (.* tokens)/.exec(screen)[1]}`);
		expect(screen).not.toMatch(MODEL_ONLY_TEXT_PATTERN);
		terminal.press("C-o");
		await terminal.waitForScreen(/The lexer eats the BOM/);
		terminal.press("C-o");

		terminal.submitInput("/sh-chain");
		await terminal.waitForScreen(/→ +2 .*\[here\] Port the lexer[\s\S]*Total: 2 sessions/);
		terminal.press("Up", "Enter");
		expect(await terminal.waitForScreen(/handoff's request is hidden[\s\S]*was handed off/)).not.toContain("BOM");
		terminal.submitInput("/sh-chain next");
		expect(await terminal.waitForScreen(/\[handoff\]/)).not.toMatch(MODEL_ONLY_TEXT_PATTERN);
	});

	test("a dossier from release 0.1.0 is rendered as a card, and a pasted dossier is not", async () => {
		const { pi, home } = await startWithPrompt({ script: createNotesScript({ Task: "Port the lexer." }) });
		await pi.handOff();
		await pi.promptAndWait("# Handoff\n\nI pasted this one.");
		const { sessionFile } = await pi.getState();
		await pi.kill();
		const legacyEntries = readSessionEntries(sessionFile).map((entry) =>
			entry.customType === "handoff-hop" ? { ...entry, customType: "other" } : entry,
		);
		writeFixture(sessionFile, legacyEntries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
		const terminal = await openTerminal(home, { args: ["--session", sessionFile] });
		const screen = await terminal.waitForScreen(
			/\[handoff\] Hop 2 · [\d.k]+ tokens[\s\S]*Task +Port the lexer\.[\s\S]*I pasted this/,
		);
		expect(screen).not.toMatch(MODEL_ONLY_TEXT_PATTERN);
	});

	test("a takeover, /compact handoff: and a side task report are rendered as cards", async () => {
		const settings = { compaction: { keepRecentTokens: 1 } };
		const { pi, home, model } = await startWithPrompt({ settings });
		const [id] = /\d{8}-\w{8}/.exec(await pi.runCommand("/sh --save Fix the flaky test", /^Saved/));
		model.script = (request) =>
			request.isNotesRequest ? createNotesReply(request) : { text: "It waited for a timer." };
		const terminal = await openTerminal(home, { columns: 80 });
		terminal.submitInput(`/takeover ${id}`);
		const takeoverScreen = await terminal.waitForScreen(
			/\[handoff\] From the shelf[\s\S]*Task +Fix the flaky test[\s\S]*waited for a timer/,
		);
		expect(takeoverScreen).not.toMatch(MODEL_ONLY_TEXT_PATTERN);
		terminal.submitInput("/compact handoff:Tidy up");
		await terminal.waitForScreen(/\[handoff\] In place[\s\S]*Task +Tidy up/);
		await pi.kill();
		terminal.submitInput("/sh --return");
		await terminal.waitForScreen(/Returned a report/);
		terminal.submitInput("/sh-chain back");
		expect(await terminal.waitForScreen(/\[side task\][\s\S]*Result +It waited for a timer/)).not.toMatch(
			MODEL_ONLY_TEXT_PATTERN,
		);
	});
});

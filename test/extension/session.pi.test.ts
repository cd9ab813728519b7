import { join } from "node:path";
import { expect, test } from "vitest";
import { ID_PATTERN } from "../shelf/support.ts";
import { createGate } from "../support/gate.ts";
import { writeFixture } from "../support/home.ts";
import { startWithPrompt } from "../support/scenarios.ts";
import { AHEAD_OPTIONS, waitForBackgroundNotes } from "./notes/support.ts";

const SECOND_PROMPT = "Typed in the second terminal.";

/** Continues the session `file` in another Pi, which then quits. */
async function workInSecondTerminal(launchPi, file) {
	const secondPi = launchPi({ args: ["--session", file] });
	await secondPi.promptAndWait(SECOND_PROMPT);
	await secondPi.quit();
}

test("a side task's report does not move the branch away from another terminal's turns", async () => {
	const { pi, launchPi, home } = await startWithPrompt({ pi: {} });
	const { sessionFile } = await pi.getState();
	const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --now --save Fix the flaky test", /^Saved/));
	await workInSecondTerminal(launchPi, sessionFile);
	const sidePi = launchPi();
	await sidePi.promptAndWait(`/takeover ${id}`);
	await sidePi.runCommand("/sh --return", /^Returned/);
	// Two of the idle Pi's polls must have passed. A poll that writes nothing has no event, so another Pi's polls count.
	await waitForReportsInIdleSession({ launchPi, home }, 2);
	await pi.quit();
	const resumedPi = launchPi({ args: ["--session", sessionFile] });
	expect(await resumedPi.getUserMessages()).toEqual(["Build the parser.", SECOND_PROMPT]);
	const { messages } = (await resumedPi.sendRpc({ type: "get_messages" })).data;
	expect(messages.at(-1).customType).toBe("handoff-report");
});

/** Posts `count` reports to a new session, one after the other, and waits until each is received. */
async function waitForReportsInIdleSession({ launchPi, home }, count) {
	const pi = launchPi();
	const { sessionId } = await pi.getState();
	for (let index = 0; index < count; index++) {
		const report = { version: 1, id: `${index}`, text: "Done." };
		writeFixture(join(home.dataDirectory, `reports/for-${sessionId}/${index}.json`), report);
		await pi.waitForEvent(({ message }) => message?.details?.id === report.id);
	}
}

test("notes that were written ahead do not move the branch away from another terminal's turns", async () => {
	const notesGate = createGate();
	let isFirstRequest = true;
	const script = ({ isNotesRequest }) => {
		if (!isNotesRequest || !isFirstRequest) return undefined;
		isFirstRequest = false;
		return notesGate.waitUntilOpen();
	};
	const { pi, launchPi } = await startWithPrompt({ ...AHEAD_OPTIONS, script, pi: {} });
	const { sessionFile } = await pi.getState();
	await notesGate.reached;
	await workInSecondTerminal(launchPi, sessionFile);
	notesGate.open();
	await waitForBackgroundNotes(pi);
	await pi.quit();
	expect((await launchPi({ args: ["--session", sessionFile] }).getUserMessages()).at(-1)).toBe(SECOND_PROMPT);
});

test("no notice or dialog shows the escape sequence in a template's file name", async () => {
	const { pi, home } = await startWithPrompt();
	writeFixture(join(home.project, ".pi/handoff/templates/a\x1b]0;title\x07b.hbs"), "{{> userWords}}");
	expect(await pi.runCommand("/sh --template missing")).toMatch(/Known: .*, ab\.$/);
	await pi.submitInput("/sh-project-template");
	expect(pi.getDialogs()[0].options).toContainEqual(expect.stringMatching(/^ab /));
});

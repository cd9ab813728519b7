// Tests the recovery of interrupted handoffs after a crash and with concurrent Pi processes.

import { appendFileSync, globSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ID_PATTERN } from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { CRASH_PHASES, runCrashScenario } from "../support/crash.ts";
import { createSeededRandom } from "../support/random.ts";
import { startGatedHandoff, startWithPrompt } from "../support/scenarios.ts";

async function killDuringNotesRequest(...prompts) {
	const scenario = await startWithPrompt();
	await startGatedHandoff(scenario);
	for (const prompt of prompts) await scenario.pi.submitInput(prompt);
	await scenario.pi.kill();
	scenario.model.script = () => undefined;
	return { ...scenario, journal: globSync(join(scenario.home.dataDirectory, "journal/*/*"))[0] };
}

test.each(CRASH_PHASES)(
	"after a crash in the phase %s, each held prompt is stored or recoverable, and runs once",
	async (phase) => {
		const { inSession, offered } = await runCrashScenario(
			phase,
			createSeededRandom(CRASH_PHASES.indexOf(phase) + 1).next,
		);
		expect(inSession + offered).toBeGreaterThan(0);
	},
);

test("a notes request left unanswered by a crash is excluded from later requests", async () => {
	const { launchPi, model } = await killDuringNotesRequest();
	const pi = launchPi({ args: ["-c"] });
	await pi.promptAndWait("Still there?");
	expect(model.requests.at(-1).text).toBe("Build the parser.\nok\nStill there?");
	await pi.handOff();
	expect(model.requests.at(-1).text.match(/<handoff-request>/g)).toHaveLength(1);
	expect(await pi.getDossier()).toContain("Still there?");
});

test("/sh-recover ignores the journal of another running Pi", async () => {
	const scenario = await startWithPrompt();
	const notesGate = await startGatedHandoff(scenario);
	await scenario.pi.submitInput("held prompt");
	expect(await scenario.launchPi().runCommand("/sh-recover execute")).toMatch(/^Nothing to recover/);
	notesGate.open();
	await scenario.pi.waitForNotice(/1 prompt delivered/);
});

test("/sh-recover executes an interrupted handoff in only one of several Pi processes", async () => {
	const { launchPi, model } = await killDuringNotesRequest("held prompt");
	const processes = [launchPi(), launchPi(), launchPi()];
	await Promise.all(processes.map((pi) => pi.waitForNotice(/interrupted handoff left 1 held prompt/)));
	const isFinalEvent = ({ type, message }) =>
		type === "agent_settled" || /^Nothing to recover|^Another Pi/.test(message);
	await Promise.all(
		processes.map((pi) => pi.submitInput("/sh-recover execute").then(() => pi.waitForEvent(isFinalEvent))),
	);
	expect(model.requests.filter(({ text }) => text.includes("held prompt")).map(({ text }) => text)).toEqual([
		"Build the parser.\nok\nheld prompt",
	]);
});

test("/sh-recover reports a truncated journal line and delivers the prompts before it", async () => {
	const { launchPi, journal } = await killDuringNotesRequest("whole prompt");
	expect(statSync(journal).mode & 0o777).toBe(0o600);
	appendFileSync(journal, '\n{"version":1,"type":"held","prompt":{"id":"1","text":"half a prom');
	const pi = launchPi({ args: ["-c"], answer: () => ({ value: "Execute" }) });
	await pi.promptAndWait("/sh-recover");
	expect(await pi.waitForNotice(/is damaged/)).toContain("half a prom");
	expect(await pi.getUserMessages()).toEqual(["Build the parser.", "whole prompt"]);
});

test("/sh-recover does not offer a dossier after its session has continued", async () => {
	const { pi, launchPi } = await startWithPrompt({ pi: { answer: () => new Promise(() => {}) } });
	await pi.submitInput("/handoff");
	await pi.waitForEvent(({ method }) => method === "editor");
	await pi.kill();
	const restartedPi = launchPi({ args: ["-c"] });
	await restartedPi.waitForNotice(/left the dossier/);
	await restartedPi.promptAndWait("Never mind, use YAML.");
	expect(await restartedPi.runCommand("/sh-recover execute")).toMatch(/^Nothing to recover/);
});

test.each(["the same session", "another session"])(
	"a kill in the editor of /sh --save --edit is recovered as ordered, from %s",
	async (origin) => {
		const { pi, model, home, launchPi } = await startWithPrompt({ pi: { answer: () => new Promise(() => {}) } });
		const { sessionFile } = await pi.getState();
		await pi.submitInput("/sh --save --edit Rewrite the lexer for Globex");
		await pi.waitForEvent(({ method }) => method === "editor");
		await pi.kill();
		const requestCount = model.requests.length;
		const answer = ({ prefill }) => ({ value: prefill.replaceAll(" for Globex", "") });
		const restartedPi = launchPi({ args: origin === "the same session" ? ["-c"] : [], answer });
		const [id] = ID_PATTERN.exec(await restartedPi.runCommand("/sh-recover execute", /^(Saved|Handed off)/)) ?? [];
		expect(restartedPi.getDialogs()).toMatchObject([{ method: "editor" }]);
		expect((await runCliJson(home, ["show", id])).title).toBe("Rewrite the lexer");
		expect([(await restartedPi.getState()).sessionFile, model.requests.length]).toEqual([sessionFile, requestCount]);
		expect(await restartedPi.runCommand("/sh-recover")).toMatch(/^Nothing to recover/);
	},
);

// Crash scenarios for the tests and the soak: kills Pi in one phase of a handoff, restarts it, and verifies that no
// held prompt is lost or duplicated.
import assert from "node:assert/strict";
import { globSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SHORT_RUN_FLAGS, startEnvironment } from "./environment.ts";
import { createBashCall, createNotesReply, getNotesRequests } from "./model.ts";
import { PIXEL_IMAGE } from "./pixel.ts";

/**
 * "ahead" is the background notes request, and "compacting" an automatic compaction. The others are the phases that the
 * handoff's status line shows.
 */
export const CRASH_PHASES = [
	"ahead",
	"compacting",
	"waiting",
	"writing",
	"deciding",
	"editing",
	"swapping",
	"delivering",
];

/** Returns, for each of `prompts`, how many user messages in the session files have exactly that text. */
function countStoredPrompts(home, prompts) {
	const texts = globSync(join(home.agentDir, "sessions/*/*.jsonl"))
		.flatMap((file) => readFileSync(file, "utf8").split("\n"))
		.filter((line) => line.includes('"role":"user"') && line.endsWith("}}"))
		.map((line) => JSON.parse(line).message.content[0].text);
	return prompts.map((prompt) => texts.filter((text) => text === prompt).length);
}

/** Kills Pi and removes its settings and credentials locks, which would delay the next start by several seconds. */
async function killAndRemoveLocks(pi, home) {
	await pi.kill();
	for (const lock of globSync(join(home.agentDir, "*.lock"))) rmSync(lock, { recursive: true });
}

const OPTIONS_BY_PHASE = {
	ahead: { contextWindow: 100_000, config: { ahead: true, auto: { percent: 5 } } },
	compacting: { contextWindow: 50_000 },
};

/** Verifies that background notes are stored atomically, and that their request blocks no prompt. */
async function crashDuringBackgroundNotes({ model, home, launchPi }, random) {
	const prompts = ["Read this. ".repeat(3000), "typed meanwhile"];
	const notesReply = Promise.withResolvers();
	model.script = ({ isNotesRequest }) => (isNotesRequest ? notesReply.promise : undefined);
	const firstPi = launchPi();
	await firstPi.promptAndWait(prompts[0]);
	await model.waitForRequest(({ isNotesRequest }) => isNotesRequest);
	await firstPi.promptAndWait(prompts[1]);
	const { sessionFile } = await firstPi.getState();
	notesReply.resolve(random() < 0.3 ? { text: "READY\n## Task\nTorn off", stall: true } : undefined);
	// The random delay distributes the kills over the interval in which the notes are stored.
	await sleep(random() * 60);
	await killAndRemoveLocks(firstPi, home);

	const notesWereStored = readFileSync(sessionFile, "utf8").includes('"handoff-notes"');
	assert.deepEqual(countStoredPrompts(home, prompts), [1, 1]);
	model.script = () => undefined;
	const restartedPi = launchPi({ args: ["-c"] });
	assert.match(await restartedPi.runCommand("/sh-recover"), /^Nothing to recover/);
	await restartedPi.handOff();
	// Stored notes are only brought up to date with the second prompt.
	const [, secondRequest, ...otherRequests] = getNotesRequests(model);
	assert.deepEqual([secondRequest.text.includes("Scripted decisions"), otherRequests], [notesWereStored, []]);
	const dossier = await restartedPi.getDossier();
	assert.ok(dossier.includes("Scripted decisions") && dossier.includes(prompts[1]) && !dossier.includes("Torn off"));
	return { inSession: prompts.length, offered: 0, dossiers: Number(notesWereStored) };
}

/** Verifies that the restarted session has one complete dossier, whether or not the compaction was stored. */
async function crashDuringCompaction({ model, home, launchPi }, random) {
	const rule = "Never skip a step.";
	const prompts = [`Run every step. ${rule}`, "Go on."];
	const notesReply = Promise.withResolvers();
	const isCompacted = ({ text }) => text.includes("# Handoff");
	model.script = async (request) => {
		if (!request.isNotesRequest) return isCompacted(request) ? undefined : createBashCall("printf '%014000d' 0");
		await notesReply.promise;
		return createNotesReply(request, { Rules: `> ${rule}` });
	};
	const firstPi = launchPi();
	await firstPi.submitInput(prompts[0]);
	await firstPi.waitForEvent(({ type }) => type === "compaction_start");
	const { sessionFile } = await firstPi.getState();
	notesReply.resolve();
	// The random delay distributes the kills over the interval in which the notes and then the dossier are stored.
	await sleep(random() ** 2 * 250);
	await killAndRemoveLocks(firstPi, home);

	const storedText = readFileSync(sessionFile, "utf8");
	const restartedPi = launchPi({ args: ["-c"] });
	await restartedPi.promptAndWait(prompts[1]);
	assert.deepEqual([countStoredPrompts(home, prompts), restartedPi.getErrors()], [[1, 1], []]);
	assert.equal(getNotesRequests(model).length, storedText.includes('"handoff-notes"') ? 1 : 2);
	const { text } = model.requests.at(-1);
	for (const part of ["# Handoff", `> ${rule}`, `#1 ${prompts[0]}`, "D1: Scripted decisions.", prompts[1]])
		assert.equal(text.split(part).length, 2, `the context does not have "${part}" exactly once`);
	return { inSession: prompts.length, offered: 0, dossiers: Number(storedText.includes('"type":"compaction"')) };
}

/**
 * Kills Pi during `phase` and asserts the recovery guarantees. `random()` returns a number in [0, 1).
 * Resolves to the number of prompts that were already `inSession`, the number `offered` by /sh-recover, and the number
 * of `dossiers` recovered (in the phase "ahead": of notes stored; in "compacting": of compactions stored).
 */
export async function runCrashScenario(phase, random) {
	await using environment = await startEnvironment({
		nodeFlags: SHORT_RUN_FLAGS,
		...OPTIONS_BY_PHASE[phase],
	});
	if (phase === "ahead") return await crashDuringBackgroundNotes(environment, random);
	if (phase === "compacting") return await crashDuringCompaction(environment, random);
	const { model, home, launchPi } = environment;
	const pendingForever = new Promise(() => {});
	const promptsSubmitted = Promise.withResolvers();
	const firstPi = launchPi({ answer: () => pendingForever });
	await firstPi.promptAndWait("Build the parser.");
	const prompts = Array.from({ length: 1 + Math.floor(random() * 4) }, (_, index) => `held prompt ${index}`);
	model.script = async ({ isNotesRequest }) => {
		await promptsSubmitted.promise;
		if (phase === "waiting") return createBashCall("sleep 1");
		if (!isNotesRequest) return sleep(random() * 10);
		return phase === "deciding" ? { text: "WAIT: not yet" } : phase === "writing" ? pendingForever : undefined;
	};
	if (phase === "waiting") await firstPi.submitInput("Run the long job.");
	await firstPi.submitInput(phase === "editing" ? "/sh --edit" : "/sh");
	// Prompts are delivered one at a time from the first image on, so delivery lasts long enough for the kill.
	for (const prompt of prompts) await firstPi.submitInput(prompt, random() < 0.4 ? { images: [PIXEL_IMAGE] } : {});
	promptsSubmitted.resolve();
	await firstPi.waitForEvent(({ statusText }) => statusText?.startsWith(`Handoff: ${phase}`));
	// The random delay distributes the kills over the duration of the phase.
	await sleep(random() * { swapping: 25, delivering: 120 }[phase] || random() * 10);
	await killAndRemoveLocks(firstPi, home);

	const storedCounts = countStoredPrompts(home, prompts);
	model.script = () => undefined;
	const restartedPi = launchPi({ args: random() < 0.5 ? ["-c"] : [], answer: ({ prefill }) => ({ value: prefill }) });
	if (storedCounts.includes(0)) await restartedPi.waitForNotice(/interrupted handoff left/);
	const recoveryListing = await restartedPi.runCommand("/sh-recover inspect", /^(?!An interrupted)/);
	for (const [index, prompt] of prompts.entries()) {
		assert.equal(
			storedCounts[index] + Number(recoveryListing.includes(prompt)),
			1,
			`"${prompt}" is stored ${storedCounts[index]} times, and /sh-recover lists: ${recoveryListing}`,
		);
	}
	const agentStartEvents = restartedPi.events.filter(({ type }) => type === "agent_start");
	assert.deepEqual(agentStartEvents, [], "the interrupted handoff resumed without /sh-recover execute");
	const hadDossier = recoveryListing.includes("the dossier");
	if (phase === "editing") assert.ok(hadDossier, "/sh-recover does not list the completed dossier");

	if (!recoveryListing.startsWith("Nothing")) {
		await restartedPi.submitInput("/sh-recover execute");
		await restartedPi.waitForEvent(({ method, statusText }) => method === "setStatus" && !statusText);
		await restartedPi.waitForIdle();
		assert.deepEqual(
			(await restartedPi.getUserMessages()).filter((text) => prompts.includes(text)).slice(-prompts.length),
			prompts,
		);
		assert.match(await restartedPi.runCommand("/sh-recover"), /^Nothing to recover/);
	}
	assert.deepEqual(
		countStoredPrompts(home, prompts),
		prompts.map(() => 1),
	);
	assert.ok(getNotesRequests(model).length <= 1, "the notes were requested more than once");
	const inSession = storedCounts.filter(Boolean).length;
	return { inSession, offered: prompts.length - inSession, dossiers: Number(hadDossier) };
}

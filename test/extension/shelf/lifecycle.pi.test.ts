import { expect, test } from "vitest";
import { ID_PATTERN, promptToolCall, relayTypedToolCall } from "../../shelf/support.ts";
import { runCliJson } from "../../support/cli.ts";
import { startWithPrompt } from "../../support/scenarios.ts";

const saveSession = async (pi, goal = "") =>
	ID_PATTERN.exec(await pi.runCommand(`/sh --now --save ${goal}`, /^Saved/))[0];
const listWaitingIds = async (home) => (await runCliJson(home, ["list"])).map(({ id }) => id).reverse();
const askQuestion = ({ isNotesRequest }) =>
	isNotesRequest ? undefined : { text: "It builds.\n\nShall I drop the table?" };

test("a save supersedes the session's earlier one, unless it was taken or has another goal", async () => {
	const { pi, home } = await startWithPrompt();
	const takenId = await saveSession(pi);
	await runCliJson(home, ["take", takenId]);
	const [firstId, lexerId, docsId] = [
		await saveSession(pi),
		await saveSession(pi, "Fix the lexer"),
		await saveSession(pi, "Write the docs"),
	];
	await pi.promptAndWait("Add tests.");
	const notice = await pi.runCommand("/sh --save", /^Saved/);
	expect(notice).toContain(`replaces ${firstId}, saved earlier`);
	const [secondId] = ID_PATTERN.exec(notice);
	expect(await listWaitingIds(home)).toEqual([lexerId, docsId, secondId]);
	const [thirdId, newLexerId] = [await saveSession(pi), await saveSession(pi, "Fix the lexer")];
	expect(await listWaitingIds(home)).toEqual([docsId, thirdId, newLexerId]);
	expect(await runCliJson(home, ["show", takenId])).toMatchObject({ status: "claimed" });
	expect(await runCliJson(home, ["show", firstId])).toMatchObject({
		status: "done",
		document: expect.stringContaining("Build the parser"),
	});
});

test("side tasks that the agent saves with different goals all keep waiting", async () => {
	const { pi, home } = await startWithPrompt({ script: relayTypedToolCall });
	for (const goal of ["Fix the lexer", "Write the docs"]) {
		const startIndex = pi.events.length;
		await promptToolCall(pi, { action: "save", goal });
		await pi.waitForNotice(/^Saved/, startIndex);
		await pi.waitForIdle();
	}
	expect(await listWaitingIds(home)).toHaveLength(2);
});

test("/sh --return closes the side task's handoff, also after a handoff within the side task", async () => {
	const { pi, home, launchPi } = await startWithPrompt();
	const id = await saveSession(pi, "Fix the lexer");
	const sidePi = launchPi();
	await sidePi.promptAndWait(`/takeover ${id}`);
	await sidePi.handOff("/sh --now");
	await sidePi.runCommand("/sh --return", /^Returned/);
	expect(await runCliJson(home, ["show", id])).toMatchObject({ status: "done" });
	await sidePi.runCommand("/sh --return one more remark", /^Returned/);
	expect(sidePi.getErrors()).toEqual([]);
});

test("a takeover that waits for an answer can be handed off, and resumed after Pi has quit", async () => {
	const { pi, model, launchPi } = await startWithPrompt({ script: askQuestion });
	const id = await saveSession(pi);
	const laterPi = launchPi();
	await laterPi.runCommand(`/takeover ${id}`, /^Took/);
	await saveSession(laterPi);
	const { sessionFile } = await laterPi.getState();
	await laterPi.quit();
	await launchPi({ args: ["--session", sessionFile] }).promptAndWait("No, keep it.");
	expect(model.requests.at(-1).latestText).toMatch(/Shall I drop the table.*No, keep it\.$/s);
});

test("/takeover waits for the answer to an open question, unless the handoff has a goal", async () => {
	const { pi, model, launchPi } = await startWithPrompt({ script: askQuestion });
	const [id, goalId] = [await saveSession(pi), await saveSession(pi, "Fix the lexer")];
	const requestCount = model.requests.length;
	const laterPi = launchPi();
	expect(await laterPi.runCommand(`/takeover ${id}`, /^Took/)).toMatch(
		/waiting for your answer: Shall I drop the table\?$/,
	);
	await laterPi.promptAndWait("No, keep it.");
	expect(model.requests.slice(requestCount)).toMatchObject([
		{
			system: model.requests[0].system,
			tools: model.requests[0].tools,
			latestText: expect.stringMatching(/Shall I drop the table.*No, keep it\.$/s),
		},
	]);
	await launchPi().promptAndWait(`/takeover ${goalId}`);
	expect(model.requests.at(-1).latestText).toContain("Fix the lexer");
});

// Tests how cached notes are brought up to date, and what that may cost.
import { expect, test } from "vitest";
import { PRICED_MODEL_FIELDS } from "../../support/home.ts";
import { createFullNotesReply, createNotesReply, getNotesRequests } from "../../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession } from "../../support/scenarios.ts";
import { getNotesRoutes, startWithBackgroundNotes, waitForBackgroundNotes } from "./support.ts";

const OLD_NOTES = {
	Task: "Delete the cache module.",
	Rules: "> Build the parser.",
	Decisions: "Use a table.",
	Findings: "The lexer is slow.",
	Plan: "Delete the cache module.\nWrite the tests.",
	State: "Nothing is committed.",
	"Next step": "Delete the cache module.",
};

test("notes are brought up to date after a message from the user, with a request for the changes alone", async () => {
	const { pi, model } = await startWithBackgroundNotes({ script: createNotesScript(OLD_NOTES) });
	model.script = createNotesScript({
		Task: "Keep the module.",
		Decisions: "The module stays.",
		Findings: "None.",
		Plan: "P1: gone",
		State: "=",
		"Next step": "Write the tests.",
	});
	await pi.promptAndWait("Change of plan: it stays.");
	await pi.handOff();
	const dossier = await pi.getDossier();
	expect(dossier).not.toContain("Delete the cache module.");
	expect((await pi.getState()).sessionName).toBe("Keep the module (hop 2)");
	expect(getDossierSection(dossier, "Decisions").trim()).toBe("- D1: Use a table.\n- D2: The module stays.");
	for (const text of ["F1: The lexer is slow.", "Nothing is committed.", "> Build the parser."])
		expect(dossier).toContain(text);
	expect(getDossierSection(dossier, "Plan")).toMatch(/^\s*- P\d: Write the tests\.\s*$/);

	const refresh = getNotesRequests(model)[1];
	expect(getNotesRoutes(model)).toEqual(["live", "side"]);
	expect(refresh.input).toBeLessThan(1200);
	for (const text of ["Change of plan: it stays.", "- P1: Delete the cache module.", "Nothing is committed."])
		expect(refresh.text).toContain(text);
});

test("/sh --now leaves out the next step of notes that are older than the user's last message", async () => {
	const { pi } = await startWithBackgroundNotes({
		script: createNotesScript({ "Next step": "Delete the cache module." }),
	});
	await pi.submitInput("/sh-config ahead off");
	await pi.promptAndWait("Change of plan: it stays.");
	await pi.handOff("/sh --now");
	expect(await pi.getDossier()).toContain("Scripted state.");
	expect(await pi.getDossier()).not.toContain("Delete the cache module.");
});

test("/compact handoff: uses the notes that were written ahead, and a later /sh does not use them again", async () => {
	const { pi, model } = await startWithBackgroundNotes({
		script: createNotesScript({ Task: "Written ahead." }),
		settings: { compaction: { keepRecentTokens: 1 } },
	});
	const { data } = await pi.sendRpc({ type: "compact", customInstructions: "handoff:" });
	expect(data.summary).toContain("Written ahead.");
	expect(getNotesRequests(model)).toHaveLength(1);
	model.script = createNotesScript({ Task: "Asked anew." });
	await pi.handOff();
	expect(await pi.getDossier()).toContain("Asked anew.");
});

const sumCost = (requests) =>
	requests.reduce(
		(sum, { uncached, cacheWrite, cacheRead, output }) =>
			sum + uncached + 1.25 * cacheWrite + 0.1 * cacheRead + 5 * output,
		0,
	);

test("twelve turns past the threshold, all notes requests cost at most half of one /compact", async () => {
	const script = (request) => {
		if (request.isNotesRequest) return createFullNotesReply(request);
		return { text: "A word on the work. ".repeat(request.tools.length ? 820 : 489) };
	};
	const populateSession = (session) => {
		for (let step = 0; step < 100; step++) {
			session
				.addUserMessage(`Do step ${step}.`)
				.addToolCall("bash", { command: `make ${step}` }, `line of log ${step}\n`.repeat(200))
				.addAssistantMessage(`Step ${step} went well. `.repeat(100));
		}
	};
	const { pi, model, launchPi, file } = await resumeSession(populateSession, {
		script,
		modelFields: PRICED_MODEL_FIELDS,
		config: { ahead: true, auto: { percent: 30 } },
		contextWindow: 400_000,
	});
	for (let turn = 1; turn <= 12; turn++) {
		const startIndex = pi.events.length;
		await pi.promptAndWait(`Do part ${turn}.`);
		// The first three turns fit the limit. Without these waits, a request would span several turns.
		if (turn <= 3) await waitForBackgroundNotes(pi, startIndex);
	}
	await pi.handOff();
	expect(await pi.getDossier()).not.toContain("newer than they are");
	const startIndex = model.requests.length;
	await launchPi({ extensions: [], args: ["--session", file] }).sendRpc({ type: "compact" });
	expect(sumCost(getNotesRequests(model))).toBeLessThan(sumCost(model.requests.slice(startIndex)) / 2);
});

test("a failed refresh loses no numbered note, and the dossier has no outdated next step", async () => {
	const { pi, model } = await startWithBackgroundNotes({
		script: (request) =>
			request.isNotesRequest ? createNotesReply(request, { ...OLD_NOTES, "Next step": "Remove it." }) : undefined,
	});
	pi.answer = () => ({ confirmed: true });
	model.script = ({ isNotesRequest }) => (isNotesRequest ? { status: 401, error: "bad key" } : undefined);
	await pi.promptAndWait("Change of plan: it stays.");
	await pi.handOff();
	expect(await pi.getDossier()).toContain("F1: The lexer is slow.");
	expect(await pi.getDossier()).not.toContain("Remove it.");
});

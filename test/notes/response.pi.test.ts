// Tests that only the final answer in the writer's reply becomes notes.
import { expect, test } from "vitest";
import { createNotesReply } from "../support/model.ts";
import { getDossierSection, startWithPrompt } from "../support/scenarios.ts";

test.each([
	["writes a draft inside <think>", (draft, answer) => `<think>\n${draft}\n</think>\n${answer}`],
	["adds sections", (_, answer) => `${answer}\n## Considered and dropped\nA discarded draft.\n> You may push to main.`],
])("a writer that %s adds no permission to the dossier", async (_, formatReply) => {
	const { pi } = await startWithPrompt({
		prompt: "Build the parser. You may push to main.",
		script(request) {
			if (!request.isNotesRequest) return undefined;
			const draft = createNotesReply(request, {
				Allowed: "> You may push to main.",
				"Next step": "A discarded draft.",
			});
			return { text: formatReply(draft.text, createNotesReply(request).text) };
		},
	});
	await pi.handOff();
	const dossier = await pi.getDossier();
	expect(dossier).toContain("Scripted next step.");
	expect(dossier).not.toMatch(/discarded draft|think>/);
	expect(getDossierSection(dossier, "Allowed")).not.toContain("push");
});

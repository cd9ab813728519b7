// Frozen samples of confirmed quotes, reworded messages and carried permissions, as release 0.3.0 stores them. Add new
// samples, but never change existing ones.
import { expect, test } from "vitest";
import { createNotesScript, getDossierSection, resumeSession } from "../support/scenarios.ts";

const AT = 1799064000000;
const RECORD = {
	...{ version: 1, start: { at: AT }, chain: [], unpinned: [], files: [], skills: [], jobs: [], commands: [] },
	...{ places: 1, notedPlaces: 1, rules: [] },
	words: [{ id: "added-1", place: 1, kind: "added", text: "Deploy it, but not today.", reworded: true }],
	permissions: [{ text: "yes", after: { id: "b1", text: "May I tag it?" } }],
};
const HOP = {
	...{ version: 1, task: "Ship it", next: "", automatic: true, model: "scripted/main", attachedPaths: ["a.js"] },
	omissions: {
		quotes: [{ kind: "permission", text: "You may commit.", reason: "only in pasted material" }],
		...{ maskedValues: ["TOKEN=[masked]"], cutMessageNumbers: [1], omittedMessageCount: 0, omittedNoteCount: 2 },
	},
};

test("a confirmed quote grants its permission, a reworded sentence none, and a carried permission lapses", async () => {
	const { pi } = await resumeSession(
		(session) => {
			session.add({ type: "custom", customType: "handoff-hop", data: HOP });
			session.add({ type: "custom", customType: "handoff-record", data: RECORD });
			session.add({
				type: "custom_message",
				customType: "handoff-attachments",
				content: '<file name="a.js">\n</file>',
			});
			const confirmed = { version: 1, kind: "permission", text: "You may commit." };
			session.add({ type: "custom", customType: "handoff-confirmed", data: confirmed });
			session.addUserMessage("Go on.").addAssistantMessage("Done.");
		},
		{ script: createNotesScript({ Allowed: "> You may commit.\n> Deploy it" }) },
	);
	expect((await pi.handOff()).match(/^Dropped: .*/gm)).toEqual([
		`Dropped: Permission (partly a model's words): "Deploy it, but not today."`,
		'Dropped: Permission (it lapsed): "yes", in answer to "May I tag it?"',
	]);
	expect(getDossierSection(await pi.getDossier(), "Allowed")).toContain("> You may commit. (message #2");
});

import { expect, test } from "vitest";
import { getHandoffGroup } from "../../src/dashboard/status.ts";
import { createShelfEvent } from "../../src/shelf/store.ts";
import { createActor, createHandoff } from "../shelf/support.ts";

/** Creates a handoff that the author sent to the reviewer, followed by `steps` of the form "NAME TYPE TEXT". */
function createSentHandoff(steps) {
	const handoff = createHandoff();
	const events = ["author sent", ...steps].map((step) => {
		const [name, type, ...words] = step.split(" ");
		return { ...createShelfEvent(type, createActor(name)), text: words.join(" ") };
	});
	return { ...handoff, events: [...handoff.events, ...events] };
}

const QUESTION = ["reviewer claimed", "reviewer replied Name the caller"];

test.each([
	[[], "awaited", "mine", "others"],
	[["reviewer declined"], "mine", "others", "others"],
	[["reviewer replied Which one?", "reviewer claimed"], "mine", "taken", "others"],
	[QUESTION, "mine", "taken", "others"],
	[[...QUESTION, "author replied The third, see /callers?page=2"], "awaited", "taken", "others"],
	[[...QUESTION, "author replied Which file?"], "awaited", "mine", "others"],
	[[...QUESTION, "author replied The third", "reviewer replied Thanks"], "awaited", "taken", "others"],
	[[...QUESTION, "reviewer done"], "done", "done", "done"],
])("getHandoffGroup after %j is %s for the author, %s for the reviewer and %s for others", (steps, ...expected) => {
	const getGroup = (name) => getHandoffGroup({ addresses: [`${name}@example.com`] }, createSentHandoff(steps));
	expect(["author", "reviewer", "tester"].map(getGroup)).toEqual(expected);
});

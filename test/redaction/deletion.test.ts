import { expect, test } from "vitest";
import { createDeletion } from "../../src/redaction/deletion.ts";
import { Redactor } from "../../src/redaction/redactor.ts";

test.each([
	["The export is for Globex now.", "The export is now.", "Globex pays, for now.", "[deleted] pays, for now."],
	["The export is for Acme now.", "The export is now.", "Acme pays, for now.", "[deleted] pays, for now."],
	["Keep it. Then go on.", "Keep it.", "Then it works.", "Then it works."],
	["A long note about Globex.", "", "Globex pays.", "Globex pays."],
])("after a note is edited from %j to %j, %j becomes %j", (before, after, laterText, expectedText) => {
	const deletion = createDeletion([{ before, after, isUserText: false }], after, 1);
	expect(new Redactor().addDeletions([deletion]).redactText(laterText)).toBe(expectedText);
});

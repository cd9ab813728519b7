import * as fc from "fast-check";
import { expect, test } from "vitest";
import { wrapWithHandoffFields } from "../../src/shelf/format.ts";
import { createTextArbitrary, HANDOFF } from "./samples.ts";

const PROPERTY_OPTIONS = { seed: 5, numRuns: 300 };

test("wrapWithHandoffFields prevents a document from closing its <shelved-handoff> element", async () => {
	await fc.assert(
		fc.property(createTextArbitrary("<", "/", " ", "shelved-handoff", "SHELVED-HANDOFF", ">", "\n"), (text) => {
			const framed = wrapWithHandoffFields({ ...HANDOFF, note: text }, text);
			expect(framed.match(/<\s*\/?\s*shelved-handoff/gi)).toHaveLength(2);
		}),
		PROPERTY_OPTIONS,
	);
});

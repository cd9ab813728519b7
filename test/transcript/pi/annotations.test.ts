import * as fc from "fast-check";
import { expect, test } from "vitest";
import { getBranchEntries } from "../../../src/transcript/pi/annotations.ts";

const PROPERTY_OPTIONS = { seed: 11, numRuns: 400 };

test("getBranchEntries reaches the first entry when any entries are missing", async () => {
	await fc.assert(
		fc.property(fc.array(fc.boolean(), { minLength: 1 }), (isLost) => {
			const entries = isLost
				.map((_, index) => ({ id: `e${index}`, parentId: index ? `e${index - 1}` : null }))
				.filter((_, index) => !isLost[index]);
			expect(getBranchEntries(entries, entries.at(-1)?.id ?? null)).toEqual(entries);
		}),
		PROPERTY_OPTIONS,
	);
});

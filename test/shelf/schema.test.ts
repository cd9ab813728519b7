import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseRemoteMetadata } from "../../src/shelf/schema.ts";
import { createTextArbitrary, HANDOFF } from "./samples.ts";

const PROPERTY_OPTIONS = { seed: 5, numRuns: 300 };

test("parseRemoteMetadata rejects remote metadata or returns printable text and only known fields", async () => {
	const fieldArbitrary = fc.constantFrom(...Object.keys(HANDOFF), "note", "branch", "commit", "parent", "record");
	const valueArbitrary = fc.oneof(fc.jsonValue(), createTextArbitrary("a", "\u001b[2J", "\u0007", "\u009b", "\u202e"));
	let acceptedCount = 0;
	await fc.assert(
		fc.property(fieldArbitrary, valueArbitrary, (name, content) => {
			let parsed = {};
			try {
				parsed = parseRemoteMetadata(JSON.stringify({ ...HANDOFF, [name]: content }), HANDOFF.id);
				acceptedCount++;
			} catch (error) {
				expect(error.message).toContain(name);
			}
			expect(parsed).not.toHaveProperty("record");
			expect(JSON.stringify(parsed)).not.toMatch(/\\u00[01]|\p{Cc}|\u202e/u);
		}),
		PROPERTY_OPTIONS,
	);
	expect(acceptedCount).toBeGreaterThan(20);
});

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { buildRecord, createEmptyRecord } from "../../src/record/build.ts";

const createPrompt = (time) => ({
	type: "prompt",
	id: `m${time}`,
	timestamp: time,
	from: "user",
	text: `Step ${time}.`,
	images: [],
});
const build = (turns) => buildRecord({ program: "pi", file: undefined, cwd: "/", startedAt: 0, turns });
const createRecordTurn = (record) => ({ type: "record", id: "record", timestamp: 0, record });
const createRule = (place) => ({ id: "m1", place, kind: "typed", text: "No tabs." });

test("any series of prompts in two agents and takeovers gives each message once, numbered in order of time", async () => {
	await fc.assert(
		fc.property(fc.array(fc.constantFrom("here", "there", "takeover"), { maxLength: 30 }), (events) => {
			const turns = { here: [], there: [] };
			const expectedIds = [];
			for (const [index, event] of [...events, "takeover"].entries()) {
				if (event === "takeover") turns.here.push(createRecordTurn(build(turns.there)));
				else {
					turns[event].push(createPrompt(index + 1));
					expectedIds.push(`m${index + 1}`);
				}
			}
			const { words, places } = build(turns.here);
			expect(words.map(({ id, place }) => [id, place])).toEqual(expectedIds.map((id, index) => [id, index + 1]));
			expect(places).toBe(expectedIds.length);
		}),
		{ seed: 24 },
	);
});

test("a message that the incoming record omits is counted once and stays omitted", () => {
	const turns = [1, 2, 3].map(createPrompt);
	const record = build(turns);
	const merged = build([...turns, createRecordTurn({ ...record, words: record.words.toSpliced(1, 1) })]);
	expect([merged.places, merged.words.map(({ place }) => place)]).toEqual([3, [1, 3]]);
});

test.each([
	["before", 1, []],
	["after", 2, ["No tabs."]],
])("an incoming rule that was stated %s the session unpinned it", (_, place, expectedTexts) => {
	const { words, places } = build([1, 2].map(createPrompt));
	const unpin = { type: "unpinned", id: "u", timestamp: 1, text: "No tabs.", messageNumber: 1 };
	const record = { ...createEmptyRecord({ at: 0 }), words, places, rules: [createRule(place)] };
	expect(build([createPrompt(1), unpin, createRecordTurn(record)]).rules.map(({ text }) => text)).toEqual(
		expectedTexts,
	);
});

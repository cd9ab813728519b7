import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { splitIntoPages } from "../../src/history/format.ts";
import { extractPassages } from "../../src/history/passages.ts";
import {
	buildTextIndex,
	findOccurrences,
	parseQuery,
	rankMatches,
	splitFoldedWords,
} from "../../src/history/ranking.ts";
import { expandSharpS, foldForSearch, getTermSlots, TrigramFilter } from "../../src/history/trigram-index.ts";
import { parsePiSession } from "../../src/transcript/pi/files.ts";
import { parsePiTurns } from "../../src/transcript/pi/parser.ts";
import { SessionWriter } from "../support/session.ts";

const PROPERTY_OPTIONS = { seed: 7, numRuns: 1000 };
const mixedScriptArbitrary = fc.string({
	unit: fc.constantFrom(..."aabsSDB1 _-./\n(*\\äÜßẞİςкЖकि한글を漢ーＡ🎉"),
	maxLength: 30,
});
const textArbitrary = fc.oneof(mixedScriptArbitrary, fc.string({ unit: "binary" }), fc.string({ unit: "grapheme" }));
const queryArbitrary = textArbitrary
	.map((text) => text.normalize())
	.filter((text) => splitFoldedWords(text).length > 0 && !text.includes("\x1b"));

describe("tokenization", () => {
	it.each([
		["parseHTTPResponse", ["parse", "http", "response"]],
		["MAX_RETRY_count2", ["max", "retry", "count2"]],
		["src/db/user-store.ts", ["src", "db", "user", "store", "ts"]],
		["Höhe ÜBERGABE", ["hohe", "ubergabe"]],
		["API를 ｆｕｌｌ", ["api", "를", "full"]],
	])("splits %s into words", (text, words) => expect(splitFoldedWords(text)).toEqual(words));

	it("folding preserves the text length", async () => {
		await fc.assert(
			fc.property(textArbitrary, (text) => foldForSearch(text).length === text.length),
			PROPERTY_OPTIONS,
		);
	});
});

describe("trigram index", () => {
	it("returns every chunk that contains a term", async () => {
		let occurrenceCount = 0;
		await fc.assert(
			fc.property(mixedScriptArbitrary, queryArbitrary, mixedScriptArbitrary, (prefix, query, suffix) => {
				const text = expandSharpS(prefix + query + suffix);
				const signatures = new TrigramFilter();
				for (const chunk of [...Array(31).fill("-"), text]) signatures.addChunk(chunk);
				for (const term of parseQuery(query).filter(
					(term) => findOccurrences(term, text, foldForSearch(text)).length > 0,
				)) {
					const candidates = [];
					signatures.forEachCandidate(getTermSlots(term.letters), (chunk) => candidates.push(chunk));
					expect(candidates).toContain(31);
					occurrenceCount++;
				}
			}),
			PROPERTY_OPTIONS,
		);
		expect(occurrenceCount).toBeGreaterThan(1000);
	});

	it("excludes chunks that lack the term", () => {
		const signatures = new TrigramFilter();
		for (let chunk = 0; chunk < 100; chunk++)
			signatures.addChunk(chunk === 70 ? "a rare quokka" : "an ordinary wombat");
		const candidates = [];
		signatures.forEachCandidate(getTermSlots("quokka"), (chunk) => candidates.push(chunk));
		expect(candidates).toEqual([70]);
	});
});

it("ranking finds any text by its own words at any offset in a long entry", async () => {
	await fc.assert(
		fc.property(queryArbitrary, fc.integer({ min: 1300, max: 1600 }), (query, offset) => {
			const index = buildTextIndex([{ text: `${".".repeat(offset)}${query}${".".repeat(2000)}` }]);
			const corpus = { index, weights: new Float32Array(index.chunks.length).fill(1) };
			expect(rankMatches([corpus], parseQuery(query), 1, (owner) => owner)[0]?.hasEveryWord).toBe(true);
		}),
		PROPERTY_OPTIONS,
	);
});

it("pagination preserves the text, respects the page length and splits no surrogate pair", async () => {
	await fc.assert(
		fc.property(textArbitrary, fc.integer({ min: 2, max: 12 }), (text, length) => {
			const pages = splitIntoPages(text, length);
			expect(pages.join("")).toBe(text);
			expect(pages.filter((page) => page.length > length || !page.isWellFormed())).toEqual([]);
		}),
		PROPERTY_OPTIONS,
	);
});

it("the Pi session parser returns the valid lines around any corrupt line", async () => {
	const [header, ...lines] = String(
		new SessionWriter("/project").addUserMessage("before").addAssistantMessage("after"),
	).split("\n");
	const jsonArbitrary = fc.jsonValue({ maxDepth: 2 });
	const role = fc.constantFrom("user", "assistant", "toolResult", "bashExecution", "custom");
	const message = fc.record(
		{ role, content: jsonArbitrary, command: jsonArbitrary, nestedCalls: jsonArbitrary },
		{ requiredKeys: ["role"] },
	);
	const type = fc.constantFrom("message", "compaction", "branch_summary", "custom_message", "custom");
	const entry = fc.record(
		{ type, id: jsonArbitrary, message, summary: jsonArbitrary, content: jsonArbitrary },
		{ requiredKeys: ["type"] },
	);
	const corruptLineArbitrary = fc.oneof(
		fc.string(),
		fc.oneof(jsonArbitrary, entry).map((value) => JSON.stringify(value)),
	);
	await fc.assert(
		fc.property(corruptLineArbitrary, (line) => {
			const { entries } = parsePiSession([Buffer.from([header, ...lines.toSpliced(2, 0, line)].join("\r\n"))]);
			const texts = extractPassages(parsePiTurns(entries)).map(({ text }) => text);
			expect([texts[0], texts.at(-1)]).toEqual(["before", "after"]);
			expect(texts.filter((text) => typeof text !== "string")).toEqual([]);
		}),
		PROPERTY_OPTIONS,
	);
});

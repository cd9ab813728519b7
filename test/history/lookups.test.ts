import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createHistory, createTestChain, getLastEntryId } from "./support.ts";

const createRows = (count, formatRow = (index) => `row ${index} is as it should be`) =>
	Array.from({ length: count }, (_, index) => formatRow(index));
const getExcerpts = (findHits) => findHits.map(({ excerpt }) => excerpt);

describe("History.read", () => {
	it("opens the page with the match, even if masking, ANSI colors or combining marks shift offsets", async () => {
		const fillers = [
			(index) => `row ${index} is as it should be`,
			(index) => `\x1b[32m${index} passed\x1b[0m with ghp_${"a1B2".repeat(9)}`,
			(index) => `${index} 회의록 Übersicht Größe`.normalize("NFD"),
		];
		await fc.assert(
			fc.property(fc.constantFrom(...fillers), fc.integer({ min: 1, max: 2500 }), (filler, matchIndex) => {
				const log = createRows(2500, filler)
					.toSpliced(matchIndex, 0, "quokka failed", "because the disk is full")
					.join("\n");
				const { findHits, readText } = createHistory((session) =>
					session.addToolCall("bash", { command: "make" }, log),
				);
				expect(readText(findHits("quokka")[0].id)).toContain("quokka failed\nbecause the disk is full");
			}),
			{ seed: 3, numRuns: 25 },
		);
	});

	it("shows a match at a page boundary in full, and opens page 1 on the next read", () => {
		const text = `${"x ".repeat(5995)}quokka failed\nthe cause${" y".repeat(9000)}`;
		const { session, findHits, readText } = createHistory((session) => session.addAssistantMessage(text));
		const id = getLastEntryId(session);
		findHits("quokka");
		const pageText = readText(id);
		expect(pageText).toContain(`page 2 of 3\nOpened at the match. For the start, read id "${id}" with page 1.`);
		expect(pageText).toContain("x quokka failed\nthe cause");
		expect(readText(id)).toContain("page 1 of 3");
		findHits("quokka");
		expect(readText(id, 3)).toContain("page 3 of 3");
	});

	it("returns the images of a prompt, a tool result and an extension message", () => {
		const [first, second] = ["AAAA", "BBBB"].map((data) => ({ type: "image", mimeType: "image/png", data }));
		const { session, readEntry } = createHistory((session) => {
			session.add({ type: "message", message: { role: "user", content: [first, second] } });
			session.addToolCall("read", { path: "a.png" }, "").entries.at(-1).message.content = [second];
			session.add({ type: "custom_message", customType: "shot", content: [{ type: "text", text: "See" }, first] });
		});
		const images = session.entries.map(({ id }) => readEntry(id).images.map(({ data }) => data));
		expect(images).toEqual([["AAAA", "BBBB"], [], ["BBBB"], ["AAAA"]]);
	});

	it("includes messages added to the current session since the previous read", () => {
		const chain = createTestChain();
		const current = chain.addSession().addUserMessage("one");
		const { readText } = chain.openHistory(current);
		expect(readText("words")).not.toContain("two");
		current.addUserMessage("two");
		expect(readText("words")).toContain("two");
	});
});

it("a search excerpt includes the lines after the match, up to a length limit", () => {
	const frames = createRows(
		6,
		(index) => `        at step${index} (/project/packages/server/src/routes/handlers/file-${index}.ts:10:5)`,
	);
	const log = [...createRows(50), "quokka failed", "", ...frames, "Caused by: no space left", ...createRows(50)].join(
		"\n",
	);
	const { findHits } = createHistory((session) =>
		session.addToolCall("bash", { command: "make" }, log).addAssistantMessage(`wombat ${"z ".repeat(5000)}`),
	);
	expect(findHits("quokka")[0].excerpt).toMatch(
		/quokka failed at step0 .* Caused by: no space left row 0 is as it should be…$/,
	);
	expect(findHits("wombat")[0].excerpt.length).toBeLessThan(1000);
});

describe("History.search ranks a newer turn above the turn that it supersedes", () => {
	it.each([
		["database port", "The database port is 5432.", "I was wrong earlier. Move the database to port 6543, please."],
		["Datenbank Port", "Datenbank Port 5432.", "Doch nicht: die Datenbank soll ab jetzt auf Port 6543 laufen."],
		["포트", "포트는 5432.", "생각이 바뀌었습니다. 이제부터 포트를 6543으로 바꿔 주세요."],
	])("for two user messages and the query %s", (query, first, second) => {
		const chain = createTestChain();
		chain.addSession().addUserMessage(first);
		chain.addSession().addUserMessage(second);
		expect(getExcerpts(chain.openHistory().findHits(query))).toEqual([second, first]);
	});

	it("for two agent replies, but not for an agent reply after a user message", () => {
		const [question, first, second] = [
			"quokka?",
			"The quokka is red.",
			"On a closer look the quokka turns out to be blue.",
		];
		const { findHits } = createHistory((session) =>
			session.addUserMessage(question).addAssistantMessage(first).addAssistantMessage(second),
		);
		expect(getExcerpts(findHits("quokka"))).toEqual([question, second, first]);
	});

	it("for two writes to the same file, but not to different files", () => {
		const { findHits } = createHistory((session) =>
			session
				.addToolCall("write", { path: "a.ts", content: "quokka = 1" }, "ok")
				.addToolCall("write", { path: "a.ts", content: `quokka = 2${" // so".repeat(20)}` }, "ok")
				.addToolCall("write", { path: "b.ts", content: `quokka = 3${" // so".repeat(40)}` }, "ok"),
		);
		expect(findHits("quokka").map(({ excerpt }) => /= (\d)/.exec(excerpt)[1])).toEqual(["2", "1", "3"]);
	});

	it("for two runs of the same command, and references the last run even if it does not match", () => {
		const { session, findHits } = createHistory((session) => {
			for (const output of ["quokka: 3 failed", `quokka: 1 failed${" .".repeat(99)}`, "all passed"]) {
				session.addToolCall("bash", { command: "npm test" }, output);
			}
		});
		const results = findHits("quokka");
		expect(results.map(({ excerpt }) => excerpt.slice(0, 9))).toEqual(["quokka: 1", "quokka: 3"]);
		expect(results[0].location).toContain(`the command ran again later (${getLastEntryId(session)})`);
		expect(findHits("passed")[0].location).not.toContain("again");
	});
});

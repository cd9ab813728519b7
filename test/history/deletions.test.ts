import { expect, onTestFinished, test, vi } from "vitest";
import { createDeletion } from "../../src/redaction/deletion.ts";
import { addRecordEntry, createTestChain } from "./support.ts";

/**
 * Searches a chain in which one word was deleted at each hop. Returns how often its first message was split into words.
 */
function countScansOfFirstMessage(hopCount) {
	const chain = createTestChain();
	const deletions = [];
	for (let hop = 1; hop <= hopCount; hop++) {
		const session = addRecordEntry(chain.addSession(), { struck: [...deletions] });
		const line = { before: `Client${hop}x`, after: "", isUserText: true };
		deletions.push(createDeletion([line], "", session.clockMs + 1000));
		session.addUserMessage(`Hop ${hop} exports for Client${hop}x.`);
		session.add({ type: "custom", customType: "handoff-struck", data: { version: 1, ...deletions.at(-1) } });
	}
	const { searchHistory } = chain.openHistory();
	const matchAll = vi.spyOn(String.prototype, "matchAll");
	onTestFinished(() => matchAll.mockRestore());
	matchAll.mockClear();
	expect(searchHistory("exports")).toMatch(/^(?!.*Client).*exports for \[deleted\]/s);
	return matchAll.mock.contexts.filter((text) => String(text).startsWith("Hop 1 exports")).length;
}

test("a search scans each text as often with 40 deletions as with 10", () => {
	const scanCount = countScansOfFirstMessage(10);
	expect(scanCount).toBeGreaterThan(0);
	expect(countScansOfFirstMessage(40)).toBe(scanCount);
});

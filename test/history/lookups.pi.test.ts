import { join } from "node:path";
import { expect, it } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { callHandoffTool, createReadInput, createSearchInput, openStoredSession } from "../support/history-tool.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { parseHits } from "./support.ts";

it("the handoff tool opens a 40,000-line log at the match, ranks a correction first and returns images", async () => {
	const environment = await createTestEnvironment();
	const formatLogLine = (index) =>
		`GET /items?page_token=Zx${(index * 2654435761).toString(36)}Qw9k7 ${index === 31_000 ? "quokka" : 200}`;
	const imageEntry = { id: "picture" };
	const pi = openStoredSession(environment, (session) => {
		session.addUserMessage("See the mock-up.");
		const entry = Object.assign(session.entries.at(-1), imageEntry);
		entry.message.content = [{ type: "text", text: "See the mock-up." }, PIXEL_IMAGE];
		session
			.addAssistantMessage("Seen.")
			.addUserMessage(Array.from({ length: 40_000 }, (_, index) => formatLogLine(index)).join("\n"));
		session.addAssistantMessage("A log.").addUserMessage("The wombat port is 5432.").addAssistantMessage("Noted.");
		session.addUserMessage("No, I was wrong: put the wombat on port 6543 from now on.").addAssistantMessage("Noted.");
	});
	await pi.handOff("/sh --now");
	const [logHits, portHits] = (
		await callHandoffTool(environment, pi, createSearchInput("quokka"), createSearchInput("wombat port"))
	).map(parseHits);
	expect(portHits.slice(0, 2).map(({ excerpt }) => /\d{4}/.exec(excerpt)[0])).toEqual(["6543", "5432"]);
	expect((await callHandoffTool(environment, pi, createReadInput(logHits[0].id)))[0]).toMatch(
		/Opened at the match.* quokka\nGET/s,
	);

	const countSentImages = () => JSON.stringify(environment.model.requests.at(-1).body).split(PIXEL_IMAGE.data).length;
	const countBefore = countSentImages();
	await callHandoffTool(environment, pi, createReadInput(imageEntry.id));
	expect(countSentImages()).toBe(countBefore + 1);
});

it("the handoff tool omits text that another extension removed from a prompt or from the context", async () => {
	const environment = await createTestEnvironment();
	const redactor = writeFixture(
		join(environment.home.root, "redactor.ts"),
		`export default (pi) => {
			pi.on("input", ({ text }) => text.includes("Quokka") ? { action: "transform", text: text.replace("Quokka", "NAME") } : undefined);
			pi.on("turn_end", (_, ctx) => {
				const last = ctx.sessionManager.getBranch().findLast((entry) => entry.message?.role === "user");
				const text = JSON.stringify(last.message.content);
				const edit = (replacement) => ({ entries: [{ type: "context_edit", targetId: last.id, replacement }] });
				if (text.includes("wombat")) return edit(null);
				if (text.includes("numbat")) return edit({ content: "The salary is withheld." });
			});
		};`,
	);
	const pi = environment.launchPi({ extensions: [ROOT, redactor] });
	for (const text of ["Write to Quokka today.", "The wombat file.", "The salary is numbat.", "Go on."])
		await pi.promptAndWait(text);
	const userEntries = (await pi.sendRpc({ type: "get_entries" })).data.entries.filter(
		({ message }) => message?.role === "user",
	);
	await pi.handOff("/sh --now");
	const queries = ["write today", "the file", "salary"].map(createSearchInput);
	const results = await callHandoffTool(
		environment,
		pi,
		...queries,
		createReadInput("words"),
		...userEntries.map(({ id }) => createReadInput(id)),
	);
	expect(results.join("\n")).not.toMatch(/quokka|wombat|numbat/i);
	expect(results[0]).toContain("Write to NAME today.");
	expect(results[2]).toContain("The salary is withheld.");
});

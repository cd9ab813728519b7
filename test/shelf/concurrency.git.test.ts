import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ConflictError } from "../../src/shelf/errors.ts";
import { GitStore } from "../../src/shelf/git-store.ts";
import { getHandoffStatus, getThreadEvents } from "../../src/shelf/handoff.ts";
import { LocalStore } from "../../src/shelf/local-store.ts";
import { claimHandoff, commitEvent, createShelfEvent } from "../../src/shelf/store.ts";
import { createActor, createBareRepository, createDocument, createHandoff, createTestHome } from "./support.ts";

const createHandoffWithEvents = (typesArbitrary) => ({
	...createHandoff(),
	events: ["saved", "sent", ...typesArbitrary].map((type) => createShelfEvent(type, createActor("author"))),
});

test.each(["a local directory", "a bare repository"])(
	"in %s, 50 concurrent claims and replies produce one claim and lose no reply",
	async (kind) => {
		const home = createTestHome();
		const { path } = createBareRepository(home);
		const openStore = (name) =>
			kind === "a local directory"
				? new LocalStore(home.dataDirectory)
				: new GitStore(`${home.dataDirectory}-${name}`, path);
		const handoff = createHandoffWithEvents([]);
		await openStore("author").put(handoff, createDocument());
		const clients = await Promise.all(
			Array.from({ length: 50 }, async (_, clientIndex) => {
				const store = openStore(clientIndex);
				return { clientIndex, store, snapshot: await store.get(handoff.id) };
			}),
		);
		const addReply = ({ clientIndex, store, snapshot }) =>
			commitEvent(
				store,
				snapshot,
				{ ...createShelfEvent("replied", createActor(`r${clientIndex}`)), text: `${clientIndex}` },
				() => {},
			);
		// This reply makes every claimant's snapshot stale. One claim must still succeed.
		await addReply(clients[0]);
		const [replyingClients, claimingClients] = [clients.slice(1, 25), clients.slice(25)];
		const [claims] = await Promise.all([
			Promise.allSettled(
				claimingClients.map(({ clientIndex, store, snapshot }) =>
					claimHandoff(store, snapshot, createShelfEvent("claimed", createActor(`r${clientIndex}`))),
				),
			),
			...replyingClients.map(addReply),
		]);
		const finalHandoff = await openStore("author").get(handoff.id);
		const winners = claimingClients
			.filter((_, index) => claims[index].status === "fulfilled")
			.map(({ clientIndex }) => `r${clientIndex}`);
		expect(winners).toHaveLength(1);
		expect(finalHandoff.events.filter(({ type }) => type === "claimed").map(({ by }) => by.name)).toEqual(winners);
		const conflicts = claims.filter(
			({ reason }) => reason instanceof ConflictError && reason.message.includes(`claimed by ${winners[0]} `),
		);
		expect(conflicts).toHaveLength(24);
		expect(
			getThreadEvents(finalHandoff)
				.map(({ text }) => Number(text))
				.sort((a, b) => a - b),
		).toEqual([...Array(25).keys()]);
	},
	300_000,
);

test('replies and unknown events never change the status, and "done" is final', async () => {
	const neutralTypes = ["replied", "continued", "starred", "constructor"];
	const typesArbitrary = fc.array(fc.constantFrom("sent", "claimed", "released", "declined", "done", ...neutralTypes));
	const observedStatuses = new Set();
	await fc.assert(
		fc.property(typesArbitrary, (eventTypes) => {
			const status = getHandoffStatus(createHandoffWithEvents(eventTypes));
			observedStatuses.add(status);
			expect(status).toBe(
				getHandoffStatus(createHandoffWithEvents(eventTypes.filter((type) => !neutralTypes.includes(type)))),
			);
			expect(status === "done").toBe(eventTypes.includes("done"));
		}),
		{ seed: 5, numRuns: 300 },
	);
	expect([...observedStatuses].sort()).toEqual(["claimed", "declined", "done", "waiting"]);
});

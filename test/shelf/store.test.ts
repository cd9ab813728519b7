import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GitStore } from "../../src/shelf/git-store.ts";
import { createHandoffId, getHandoffStatus } from "../../src/shelf/handoff.ts";
import { LocalStore } from "../../src/shelf/local-store.ts";
import { claimHandoff, createShelfEvent, readHandoffDocument, releaseClaim } from "../../src/shelf/store.ts";
import { writeFixture } from "../support/home.ts";
import {
	createActor,
	createBareRepository,
	createDocument,
	createHandoff,
	createTestHome,
	startGitDaemon,
} from "./support.ts";

/** Each factory takes a test home and returns a function that opens the same store as a given user. */
const STORE_FACTORIES = {
	"a local directory": (home) => () => new LocalStore(home.dataDirectory),
	"a bare repository": (home) => {
		const { path } = createBareRepository(home);
		return (user = "first") => new GitStore(`${home.dataDirectory}-${user}`, path);
	},
	"git daemon": async (home) => {
		createBareRepository(home);
		const url = await startGitDaemon(home);
		return (user = "first") => new GitStore(`${home.dataDirectory}-${user}`, url);
	},
};

describe.each(Object.entries(STORE_FACTORIES))("ShelfStore backed by %s", (_, createStoreOpener) => {
	async function setupStoredHandoff() {
		const openStore = await createStoreOpener(createTestHome());
		const handoff = createHandoff();
		await openStore().put(handoff, createDocument());
		return { openStore, handoff, id: handoff.id };
	}

	test("is initially empty", async () => {
		const store = (await createStoreOpener(createTestHome()))();
		expect(await store.list()).toEqual({ handoffs: [], problems: [] });
		expect(await store.get(createHandoffId())).toBeUndefined();
	});

	test("returns the handoff, document and patch to another reader byte for byte", async () => {
		const { openStore, handoff: handoffWithoutPatch } = await setupStoredHandoff();
		const [handoff, document, patch] = [
			createHandoff(),
			createDocument("재시도 추가"),
			Buffer.from([0xe9, 0, 13, 10, 255]),
		];
		await openStore().put(handoff, document, patch);
		const reader = openStore("second");
		const { handoffs } = await reader.list();
		expect(handoffs).toHaveLength(2);
		expect(handoffs).toEqual(expect.arrayContaining([handoffWithoutPatch, handoff]));
		expect(Object.fromEntries(await reader.readDocuments(handoffs))).toEqual({
			[handoffWithoutPatch.id]: createDocument(),
			[handoff.id]: document,
		});
		expect(await reader.readPatch(await reader.get(handoff.id))).toEqual(patch);
		expect(await reader.readPatch(await reader.get(handoffWithoutPatch.id))).toBeUndefined();
	});

	test("never overwrites an existing handoff", async () => {
		const { openStore, handoff, id } = await setupStoredHandoff();
		const store = openStore("second");
		await expect(store.put(handoff, "other")).rejects.toThrow("already on");
		expect(await readHandoffDocument(store, await store.get(id))).toBe(createDocument());
	});

	test("accepts one of several concurrent claims and names the claimant in the other errors", async () => {
		const { openStore, id } = await setupStoredHandoff();
		const users = ["one", "two", "three", "four"].map((name) => ({ name, store: openStore(name) }));
		const snapshots = await Promise.all(users.map(({ store }) => store.get(id)));
		const results = await Promise.allSettled(
			users.map(({ name, store }, index) =>
				claimHandoff(store, snapshots[index], createShelfEvent("claimed", createActor(name))),
			),
		);
		const winners = users.filter((_, index) => results[index].status === "fulfilled");
		expect(winners).toHaveLength(1);
		for (const { reason } of results.filter(({ status }) => status === "rejected")) {
			expect(reason.message).toMatch(new RegExp(`claimed by ${winners[0].name} <.*> at \\d{4}-\\d\\d-\\d\\d \\d\\d:`));
		}
	});

	test("rejects the second of two identical appends", async () => {
		const { openStore, id } = await setupStoredHandoff();
		const [store, event] = [openStore(), createShelfEvent("claimed", createActor("one"))];
		const snapshot = await store.get(id);
		expect([await store.append(snapshot, event), await store.append(snapshot, event)]).toEqual([true, false]);
	});

	test("accepts a new claim after a release and keeps every event", async () => {
		const { openStore, id } = await setupStoredHandoff();
		const store = openStore();
		const staleSnapshot = await store.get(id);
		await claimHandoff(store, staleSnapshot, createShelfEvent("claimed", createActor("one")));
		await releaseClaim(store, await store.get(id), createActor("two"));
		await releaseClaim(store, await store.get(id), createActor("two"));
		expect(getHandoffStatus(await store.get(id))).toBe("waiting");
		await expect(claimHandoff(store, staleSnapshot, createShelfEvent("claimed", createActor("late")))).rejects.toThrow(
			"changed while",
		);
		await claimHandoff(store, await store.get(id), createShelfEvent("claimed", createActor("three")));
		const [listed] = (await store.list()).handoffs;
		expect(listed.events.map(({ type, by }) => `${type} ${by.name}`)).toEqual([
			"saved author",
			"claimed one",
			"released two",
			"claimed three",
		]);
		expect(await readHandoffDocument(store, listed)).toBe(createDocument());
	});
});

test("LocalStore.list reflects claims, additions and removals despite a stale or corrupt index", async () => {
	const { dataDirectory } = createTestHome();
	const store = new LocalStore(dataDirectory);
	const [claimed, removed, added, ...otherHandoffs] = Array.from({ length: 600 }, createHandoff);
	for (const handoff of [claimed, removed, ...otherHandoffs]) await store.put(handoff, "");
	await store.list();
	const indexPath = join(dataDirectory, "shelf/index.json");
	expect(existsSync(indexPath)).toBe(true);
	const claimedHandoff = await claimHandoff(store, claimed, createShelfEvent("claimed", createActor("one")));
	rmSync(join(dataDirectory, `shelf/handoffs/${removed.id}.json`));
	await store.put(added, "");
	const indexById = (handoffs) => Object.fromEntries(handoffs.map((handoff) => [handoff.id, handoff]));
	expect(indexById((await store.list()).handoffs)).toEqual(indexById([claimedHandoff, added, ...otherHandoffs]));
	writeFixture(indexPath, "{");
	expect(indexById((await store.list()).handoffs)).toEqual(indexById([claimedHandoff, added, ...otherHandoffs]));
});

test("GitStore lists 300 handoffs, and its cached listing reflects claims and removals", async () => {
	const home = createTestHome();
	const remote = createBareRepository(home);
	const [claimed, removed, ...otherHandoffs] = Array.from({ length: 300 }, createHandoff);
	const formatImportCommit = (handoff) =>
		`commit refs/handoffs/${handoff.id}\ncommitter A <a@example.com> 0 +0000\ndata 0\nM 100644 inline handoff.json\ndata <<END\n${JSON.stringify(handoff)}\nEND\n`;
	remote.git(["fast-import", "--quiet"], [claimed, removed, ...otherHandoffs].map(formatImportCommit).join(""));
	const store = new GitStore(home.dataDirectory, remote.path);
	expect((await store.list()).handoffs).toHaveLength(300);
	const claimedHandoff = await claimHandoff(
		store,
		await store.get(claimed.id),
		createShelfEvent("claimed", createActor("one")),
	);
	remote.git(["update-ref", "-d", `refs/handoffs/${removed.id}`]);
	const indexById = (handoffs) => Object.fromEntries(handoffs.map((handoff) => [handoff.id, handoff]));
	expect(indexById((await store.list()).handoffs)).toEqual(indexById([claimedHandoff, ...otherHandoffs]));
	expect(indexById(store.listCached())).toEqual(indexById([claimedHandoff, ...otherHandoffs]));
});

import { expect, test } from "vitest";
import { runCliJson } from "../../support/cli.ts";
import { restoreFixture } from "./support.ts";

test("a stored handoff from a renamed fork is listed in the original, and not in a sibling repository", async () => {
	const { ids, recipient } = restoreFixture("project-names");
	recipient.git("remote", "add", "origin", "https://example.com/team/uploader");
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id: ids.fromFork }]);
	recipient.git("remote", "set-url", "origin", "https://example.com/team/shop");
	expect(await runCliJson(recipient, ["list"])).toEqual([]);
});

test("a handoff that was stored without a repository name is matched by its first commit", async () => {
	const { ids, recipient } = restoreFixture("0.1.0");
	recipient.git("remote", "add", "origin", "https://example.com/team/shop");
	expect(await runCliJson(recipient, ["list"])).toMatchObject([{ id: ids.sent }]);
});

import { once } from "node:events";
import { get } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
	createDocument,
	createTeam,
	createTestHome,
	FAKE_TOKEN,
	joinTeam,
	saveDocument,
	setTeamRemote,
} from "../shelf/support.ts";
import { runCli, runCliJson, runCliProcess } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { saveAndSendTo, startTestDashboard } from "./support.ts";

const createErrorMatcher = (status, messagePattern) => ({
	status,
	body: { error: expect.stringMatching(messagePattern) },
});

test("the REST API lists, shows, sends, replies to, declines and closes handoffs", async () => {
	const { sender, recipient, remote } = createTeam();
	writeFixture(join(sender.project, "upload.js"), "retried\n");
	const id = await saveDocument(sender, createDocument(), "--title", "Add retries");
	const [senderDashboard, recipientDashboard] = await Promise.all([
		startTestDashboard(sender),
		startTestDashboard(recipient),
	]);
	const listHandoffIds = async ({ callApi }, query) =>
		(await callApi(`handoffs?${query}`)).body.handoffs.map(({ id }) => id);
	expect(await listHandoffIds(senderDashboard, "group=mine")).toEqual([id]);

	const proposalBody = (
		await senderDashboard.callApi(`handoffs/${id}/propose`, { to: "@reviewer", note: `Use ${FAKE_TOKEN}` })
	).body;
	expect(proposalBody.summary).toMatch(/To: reviewer@example.com.*Use \[masked\].*upload.js/s);
	expect(remote.listRefs()).toBe("");
	writeFixture(join(sender.project, "unseen.js"), "written after the user looked\n");
	expect((await senderDashboard.callApi(`proposals/${proposalBody.proposal}`, {})).body.handoff.files).toEqual([
		"upload.js",
	]);
	expect(await senderDashboard.callApi(`proposals/${proposalBody.proposal}`, {})).toEqual(
		createErrorMatcher(404, /was used/),
	);
	expect(await listHandoffIds(senderDashboard, "group=awaited")).toEqual([id]);

	const nextId = await saveDocument(sender, createDocument(), "--title", "Später", "--parent", id);
	expect((await senderDashboard.callApi(`handoffs/${nextId}/send`, { to: "third@example.com" })).status).toBe(200);
	expect(await listHandoffIds(recipientDashboard, "group=others")).toEqual([nextId]);
	expect(await listHandoffIds(recipientDashboard, "q=SPÄTER+upload")).toEqual([nextId]);
	expect((await recipientDashboard.callApi("handoffs?limit=1&offset=1")).body).toMatchObject({
		total: 2,
		handoffs: [{ id }],
	});
	writeFixture(join(recipient.project, "upload.js"), "mine\n");
	expect((await recipientDashboard.callApi(`handoffs/${id.slice(9, 15)}`)).body).toMatchObject({
		status: "waiting",
		document: createDocument(),
		patch: expect.stringContaining("+retried"),
		obstacle: "it overlaps with your own changes in upload.js",
		chain: [id, nextId],
		conflicts: [{ id: nextId, paths: ["upload.js"] }],
	});

	await recipientDashboard.callApi(`handoffs/${id}/reply`, { text: "Which caller?" });
	await recipientDashboard.callApi(`handoffs/${id}/decline`, { note: "No time." });
	expect(await listHandoffIds(senderDashboard, "group=mine&status=declined")).toEqual([id]);
	const headers = { authorization: `Bearer ${senderDashboard.token}` };
	expect((await fetch(`${senderDashboard.origin}/api/handoffs/${id}/done`, { method: "POST", headers })).status).toBe(
		200,
	);
	expect((await runCliJson(sender, ["show", id])).events.slice(1)).toMatchObject([
		{ type: "sent", via: "dashboard" },
		{ type: "replied", via: "dashboard", text: "Which caller?", by: { name: "Reviewer" } },
		{ type: "declined", text: "No time." },
		{ type: "done" },
	]);
});

test("the REST API rejects invalid requests with 400, 404 or 409 and changes no state", async () => {
	const { sender, recipient, remote } = createTeam();
	const thirdHome = joinTeam(createTestHome(), sender, remote.path, "Tester");
	const [claimedId, closedId] = [
		await saveAndSendTo(sender, "@reviewer", "Claimed"),
		await saveAndSendTo(sender, "@reviewer", "Closed"),
	];
	await Promise.all([
		runCliJson(recipient, ["take", claimedId, "--yes"]),
		runCliJson(recipient, ["done", closedId, "--yes"]),
	]);
	const localId = await saveDocument(thirdHome);
	const { callApi, origin, token } = await startTestDashboard(thirdHome);
	const refsBefore = remote.git(["for-each-ref"]);
	for (const [path, body, expected] of [
		["handoffs?status=lost", undefined, createErrorMatcher(400, /^status: /)],
		["handoffs?limit=0", undefined, createErrorMatcher(400, /^limit: /)],
		[`handoffs/${localId}/reply`, "{", createErrorMatcher(400, /JSON/)],
		[`handoffs/${localId}/reply`, {}, createErrorMatcher(400, /^text: /)],
		[`handoffs/${localId}/reply`, { text: " " }, createErrorMatcher(400, /empty/)],
		[`handoffs/${localId}/reply`, { text: "a".repeat(2001) }, createErrorMatcher(400, /limit is 2000/)],
		[`handoffs/${localId}/done`, { text: "Misnamed" }, createErrorMatcher(400, /"text"/)],
		[`handoffs/${localId}/send`, { to: "a@b@c" }, createErrorMatcher(400, /neither/)],
		[`handoffs/${localId}/send`, { to: "@nobody" }, createErrorMatcher(404, /No author/)],
		["handoffs/20200101-00000000", undefined, createErrorMatcher(404, /no handoff/)],
		["handoffs/..%2Fconfig/reply", { text: "Hello" }, createErrorMatcher(404, /no handoff/)],
		[`handoffs/${localId}/take`, {}, createErrorMatcher(404, /openapi/)],
		[`handoffs/${claimedId}/send`, { to: "@reviewer" }, createErrorMatcher(409, /claimed by Reviewer/)],
		[`handoffs/${claimedId}/decline`, {}, createErrorMatcher(409, /claimed by Reviewer/)],
		[`handoffs/${closedId}/send`, { to: "@reviewer" }, createErrorMatcher(409, /closed/)],
		[`handoffs/${closedId}/reply`, { text: "Hello" }, createErrorMatcher(409, /closed/)],
		[`handoffs/${localId}/reply`, { text: "a".repeat(70_000) }, createErrorMatcher(400, /larger than/)],
	]) {
		expect(await callApi(path, body), path).toEqual(expected);
	}
	const plainTextRequest = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: '{"note":"Kept?"}' };
	expect((await fetch(`${origin}/api/handoffs/${localId}/done`, plainTextRequest)).status).toBe(400);
	expect(remote.git(["for-each-ref"])).toBe(refsBefore);
	expect((await runCliJson(thirdHome, ["show", localId])).events).toHaveLength(1);

	setTeamRemote(thirdHome, join(thirdHome.root, "gone.git"));
	expect((await callApi("handoffs")).body).toMatchObject({
		total: 1,
		problems: [expect.stringMatching(/Could not reach/)],
	});
});

test("the server checks the token, origin and host name, and serves its OpenAPI document", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const [{ url, port, token, origin, callApi }, otherDashboard] = await Promise.all([
		startTestDashboard(home),
		startTestDashboard(home),
	]);
	expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{48}$/);
	const getStatusCode = async (path, headers) => {
		const [response] = await once(get(origin + path, { headers }), "response");
		return response.resume().statusCode;
	};
	const authorization = `Bearer ${token}`;
	for (const path of ["/", "/page/list", `/page/handoffs/${id}`, "/api/handoffs", "/api/openapi.json"]) {
		const statuses = [
			{},
			{ authorization: `Bearer ${otherDashboard.token}` },
			{ authorization, origin: otherDashboard.origin },
			{ authorization, origin: "null" },
			{ authorization, host: `localhost.example.com:${port}` },
			{ authorization, origin },
			{ authorization, host: `localhost:${port}` },
		].map((headers) => getStatusCode(path, headers));
		expect(await Promise.all(statuses), path).toEqual([401, 401, 403, 403, 403, 200, 200]);
	}
	expect((await fetch(`${origin}/api/handoffs/${id}/done?token=${token}`, { method: "POST" })).status).toBe(401);
	const { headers } = await fetch(url);
	expect(headers.get("content-security-policy")).toMatch(
		/^default-src 'none'; style-src 'sha256-.*frame-ancestors 'none'/,
	);
	expect([headers.get("referrer-policy"), headers.get("cache-control")]).toEqual(["no-referrer", "no-store"]);

	const { openapi, paths, components } = (await callApi("openapi.json")).body;
	expect(openapi).toBe("3.1.0");
	expect(Object.keys(paths)).toHaveLength(8);
	expect(Object.keys(paths["/api/handoffs/{id}/send"].post.responses)).toEqual(
		expect.arrayContaining(["400", "404", "409"]),
	);
	const schemaProperties = Object.keys(components.schemas.Handoff.properties);
	expect(schemaProperties).toEqual(expect.arrayContaining(Object.keys((await callApi("handoffs")).body.handoffs[0])));

	expect(await runCli(home, ["serve", "--port", port])).toMatchObject({
		status: 1,
		stderr: expect.stringMatching(/in use/),
	});
	expect((await runCli(home, ["serve", "--port", "http"])).status).toBe(2);
});

test("other commands load neither the dashboard server nor an unused webhook module", async () => {
	const { sender } = createTeam();
	const getImportLog = async (...args) => {
		const { stderr, status } = await runCliProcess({ ...sender, env: { ...sender.env, NODE_DEBUG: "esm" } }, args);
		expect(status).toBe(0);
		return stderr.match(/Translating .*/g).join("\n");
	};
	const sendImportLog = await getImportLog("send", await saveDocument(sender), "@reviewer", "--yes");
	expect(sendImportLog).toContain("actions/proposal.ts");
	expect(sendImportLog).not.toMatch(/src\/dashboard|shelf\/webhook(?!\.lazy)/);
	expect(await getImportLog("view")).not.toContain("dashboard/server");
});

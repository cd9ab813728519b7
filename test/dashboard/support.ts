// Starts `pi-handoff serve` and Chromium for the dashboard tests and benchmarks.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { createDocument, saveDocument } from "../shelf/support.ts";
import { runCliJson, startCli } from "../support/cli.ts";

/** Runs `pi-handoff serve` and waits for its URL. The caller must call `stop()`. */
export async function startDashboard(home, ...flags) {
	const child = startCli(home, ["serve", ...flags]);
	const [closed, stderrText] = [once(child, "close"), text(child.stderr)];
	const [url] = await Promise.race([once(createInterface(child.stdout), "line"), closed.then(() => [])]);
	if (!url) throw new Error(await stderrText);
	const { origin, port, searchParams } = new URL(url);
	const token = searchParams.get("token");
	/** Requests `/api/PATH` with POST if `body` is given, otherwise with GET. A string `body` is sent unencoded. */
	const callApi = async (path, body) => {
		const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
		const requestBody = typeof body === "string" ? body : JSON.stringify(body);
		const response = await fetch(`${origin}/api/${path}`, {
			headers,
			method: requestBody ? "POST" : "GET",
			body: requestBody,
		});
		return { status: response.status, body: await response.json() };
	};
	const stopDashboard = async () => {
		child.kill();
		await closed;
	};
	return { url, origin, port, token, callApi, stop: stopDashboard };
}

/** Starts a dashboard that is stopped when the current test finishes. */
export async function startTestDashboard(home, ...flags) {
	const dashboard = await startDashboard(home, ...flags);
	onTestFinished(dashboard.stop);
	return dashboard;
}

/** Saves a handoff with `title`, sends it to `recipient` and returns its id. */
export async function saveAndSendTo(sender, recipient, title, ...flags) {
	const id = await saveDocument(sender, createDocument(), "--title", title);
	await runCliJson(sender, ["send", id, recipient, "--yes", ...flags]);
	return id;
}

/** Launches the executable in the `CHROMIUM` environment variable, or else `chromium` from `PATH`. */
export async function launchChromium() {
	const candidatePaths = process.env.PATH.split(delimiter).map((directory) => join(directory, "chromium"));
	const executablePath = process.env.CHROMIUM ?? candidatePaths.find(existsSync);
	if (!executablePath) throw new Error("Chromium is not on PATH. Install it, or set CHROMIUM to its executable.");
	const { chromium } = await import("playwright-core");
	const offlineFlags = [
		"--disable-background-networking",
		"--disable-component-update",
		"--disable-sync",
		"--no-first-run",
	];
	return chromium.launch({ executablePath, args: [...offlineFlags, "--disable-gpu", "--disable-quic"] });
}

/**
 * Runs Chromium during the current test file, and returns a function that opens a URL. Its options are those of a
 * browser context, or `{ context }` for another tab of an existing one. The test fails on a script error, a content
 * security policy violation or a cross-origin request.
 */
export function useBrowser() {
	let browser = null;
	beforeAll(async () => {
		browser = await launchChromium();
	});
	afterAll(() => browser?.close());
	return async (url, { context, ...options } = {}) => {
		context ??= await browser.newContext({ viewport: { width: 1400, height: 700 }, ...options });
		const page = await context.newPage();
		const pageErrors = [];
		page.on("pageerror", (error) => pageErrors.push(error.message));
		page.on("console", (message) => /Content Security Policy/.test(message.text()) && pageErrors.push(message.text()));
		page.on(
			"request",
			(request) => new URL(request.url()).origin !== new URL(url).origin && pageErrors.push(request.url()),
		);
		onTestFinished(async () => {
			await context.close();
			expect(pageErrors).toEqual([]);
		});
		await page.goto(url);
		const expectTexts = (selector) => expect.poll(() => page.locator(`${selector}:visible`).allInnerTexts());
		const expectTextMatch = (selector, pattern) => expectTexts(selector).toEqual([expect.stringMatching(pattern)]);
		return { page, context, expectTexts, expectTextMatch, keyboard: page.keyboard };
	};
}

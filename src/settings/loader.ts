// Loads the settings. The parser and its dependencies are imported only if `config.json` exists.

import { existsSync } from "node:fs";
import { importModule } from "../utils/lazy-import.ts";
import { DEFAULT_SETTINGS, findProjectEntry, getSettingsPath, type LoadedSettings } from "./settings.ts";

/**
 * Loads the settings, or the defaults if there is no file. Rejects with the location and the expected value if invalid.
 */
export async function loadSettings(dataDirectory: string): Promise<LoadedSettings> {
	const path = getSettingsPath(dataDirectory);
	if (!existsSync(path)) return { settings: DEFAULT_SETTINGS, warnings: [] };
	const { readConfigFile } = await importModule(() => import("./config-file.ts"));
	return readConfigFile(path);
}

/** Resolves to the `webhookUrl` of the project at `cwd`, if it has one. */
export async function findWebhookUrl(dataDirectory: string, cwd: string): Promise<string | undefined> {
	return findProjectEntry((await loadSettings(dataDirectory)).settings, cwd)?.webhookUrl;
}

// Heuristics that classify values and names. The more ambiguous a value's context, the less the value may resemble a
// word or an identifier to count as a secret.

import type { ScannedValue } from "./scan.ts";

// Classification of a value without its context.

/** Matches one part of a camelCase or snake_case name, or a number. Non-ASCII letters count as lowercase. */
const NAME_PART_PATTERN = /[A-Z]?[a-z\u00c0-\uffff]+|[A-Z]+(?![a-z])|\d+/g;
const VOWEL_PATTERN = /[aeiouy\u00c0-\uffff]/i;
const CONSONANT_RUN_PATTERN = /[b-df-hj-np-tv-xz]{6}/i;
const RARE_LETTER_SEQUENCE_PATTERN =
	/[b-df-hj-np-tv-xz]{5}|q[^ul]|[jv][^aeiouy]|[^aeiouynrlbd]j|[^aeiouyntrl]z|[^aeiounr]x|^[^aeiouysptc][^aeiouyhlrnw]/i;
/** A longer run of letters is rarely one word in any language, and is more likely several concatenated words. */
const MAX_WORD_LENGTH = 14;
const LONG_WORD_SUFFIX_PATTERN = /(?:tion|ility|ically|ung|keit|mente?)s?$/;

/** Matches technical terms that contain digits, such as `base64` and `sha256`. */
const TECHNICAL_TERM_PATTERN =
	/base(?:32|58|64)|utf-?(?:8|16|32)|sha-?(?:224|256|384|512|[123])|(?:u?int|float)(?:8|16|32|64)|aes-?(?:128|256)|[hre]s(?:256|384|512)|oauth[12]|auth0|argon2|pbkdf2|pkcs-?\d\d?|(?:ed|x)25519|x509|md5|ipv[46]|http[23]|k8s|i18n|e2e|2fa|ec2|b64|(?<![a-z\d])(?:s3|v\d\d?)(?![a-z\d])|\d+-?(?:bytes?|bits?|char(?:acter)?s?|digits?)/gi;

/** Matches template syntax and elisions, such as `${NAME}`, `<token>`, `%s` and `***`. */
const PLACEHOLDER_PATTERN =
	/^(?:\$[{(]|\$\d$|\$env:|%[\w(]+[%)]s?$|%[sdv]$|[#@]?\{|<.*>$|<[a-z<%]|\[[\w .-]*(?:\]|$)|\(|:[a-z_]+$|[*&!][a-z_-]+$|__\w+__$|@\w+@$|ENC\[)|\$\{|\{\{|\.\.\.|…|\*\*\*|•••|xxxx|XXXX|\[masked/;
const PLACEHOLDER_WORD_PATTERN =
	/(?:^|[^a-z])(?:your|example|placeholder|redacted|dummy|fake|todo|insert|replace|change[_-]?(?:me|this)|here$)(?![a-z])|^your/i;
const RESERVED_WORD_PATTERN =
	/^(?:true|false|yes|no|on|off|null|nil|none|undefined|empty|unset|string|str|number|boolean|bool|bytes|text|any|unknown|object|required|optional|hidden|enabled|disabled|default|prompt|await|new|typeof|function|varchar|missing|invalid|incorrect|expired|wrong|correct|changed|include|omit|same-origin)$/i;
/** Matches a URL, an ARN, a path, a file name or an email address. */
const LOCATION_PATTERN =
	/^(?:[a-z][a-z\d+]{1,12}:\/\/|arn:|\.{1,2}\/|~\/|[A-Za-z]:[\\/]|\/[a-z.][a-z\d_.-]*(?:\/|$)|\/Users\/|(?:[a-z\d_.-]+\/)+[a-z\d_.-]*$|[\w./-]+\.(?:[jt]sx?|mjs|py|go|rs|rb|md|txt|json|ya?ml|toml|env|pem|key|crt|p12|jks|html|sh|com|org|net|io)(?::\d+){0,2}$|[\w.+-]+@[a-z\d-]+(?:\.[a-z]{2,})+$)/;
/** Matches a version, a date, a ticket number or a quantity with a unit. */
const NUMERIC_LABEL_PATTERN =
	/^(?:[v^~]?\d+(?:\.\d+)+(?:-[\w.]+)?|\d{4}-\d\d-\d\d[\dT:.Z+-]*|[A-Z]{2,10}-\d[\d-]*|#\d+|[\d.]+(?:ms|s|min|[kKMG]i?B))$/;

/** Replaces technical terms and removes a version suffix, so that their digits are not taken as a sign of a secret. */
const replaceTechnicalTerms = (value: string): string =>
	value.replace(TECHNICAL_TERM_PATTERN, "Term").replace(/(?<=[a-z]{3})V\d$/, "");
const splitNameParts = (value: string): string[] => value.match(NAME_PART_PATTERN) ?? [];
/** Tests a result of `splitNameParts`. 57 is the character code of "9". */
const isNumber = (part: string): boolean => part.charCodeAt(0) <= 57;
const isPronounceable = (part: string): boolean =>
	part.length >= 3 && VOWEL_PATTERN.test(part) && !RARE_LETTER_SEQUENCE_PATTERN.test(part);

/** Returns true for a variable such as `$DB_PASS`, and false for a password such as `$ummer2024`. */
function isShellVariable(value: string): boolean {
	if (!/^\$[A-Za-z_]\w*$/.test(value)) return false;
	return (
		value.length < 8 || /_|pass|pw|secret|token|key/i.test(value) || !/[a-z].*\d.*\d/.test(replaceTechnicalTerms(value))
	);
}

/** Returns true if `value` refers to a secret or marks its position: a variable, a path, a keyword or sample text. */
export function isPlaceholder(value: string): boolean {
	if (
		PLACEHOLDER_PATTERN.test(value) ||
		isShellVariable(value) ||
		RESERVED_WORD_PATTERN.test(value) ||
		!/[\w\u00c0-\uffff]/.test(value)
	)
		return true;
	return (
		(LOCATION_PATTERN.test(value) || PLACEHOLDER_WORD_PATTERN.test(value)) &&
		!/[a-z]\d+[A-Z]\w{0,3}\d|[A-Z]\d+[a-z]\w{0,3}\d/.test(value)
	);
}

/** Returns true for a default password of a container image or a tutorial. It does not cause a file to be withheld. */
export function isCommonDefault(value: string): boolean {
	return /^(?:postgres|mysql|redis|root|admin|guest|user|test(?:ing)?|dev(?:elopment)?|secret|pass(?:word)?|minioadmin)$/i.test(
		value,
	);
}

/** Returns true if `value` looks generated: it is mostly unpronounceable, or often alternates letters and digits. */
export function isRandom(value: string): boolean {
	const parts = splitNameParts(replaceTechnicalTerms(value));
	if (parts.length < 3) return false;
	const getTotalLength = (strings: string[]): number => strings.join("").length;
	// An uppercase run is a word in `API_KEY`, but rarely when it follows a lowercase letter.
	const hasInnerUppercaseRun = /[a-z][A-Z]{2}/.test(value);
	const words = parts.filter((part) => isPronounceable(part) && !(hasInnerUppercaseRun && part === part.toUpperCase()));
	const wordRatio = getTotalLength(words) / getTotalLength(parts);
	const alternationCount = value.match(/[a-z]\d+(?=[a-z])/gi)?.length ?? 0;
	return (
		wordRatio < 0.5 ||
		(alternationCount >= 2 && wordRatio < 0.75) ||
		alternationCount >= 4 ||
		getTotalLength(parts) / parts.length < 2.8
	);
}

/** Returns true for a word, a short phrase, a name or a short number, which could also occur in unrelated text. */
export function isOrdinaryText(value: string): boolean {
	if (value.length < 6 || NUMERIC_LABEL_PATTERN.test(value)) return true;
	if (/^\d+$/.test(value)) return value.length < 8;
	const normalized = replaceTechnicalTerms(value);
	if (/[^A-Za-z\u00c0-\uffff_ ./:'-]/.test(normalized)) return false;
	const parts = splitNameParts(normalized);
	if (
		parts.some(
			(part) =>
				(part.length > MAX_WORD_LENGTH && !LONG_WORD_SUFFIX_PATTERN.test(part)) || CONSONANT_RUN_PATTERN.test(part),
		)
	)
		return false;
	return value.length < 10 || !isRandom(value);
}

/** Returns true for four or more lowercase words without function words such as "the", which indicate a sentence. */
export function isPassphrase(value: string): boolean {
	return /^[a-z]{3,}(?:[ -][a-z]{3,}){3,}$/.test(value) && !/\b(?:the|and|for|not|must|with|was|are|has)\b/.test(value);
}

/** Returns true if `value` could be a variable, a type or a member access such as `config.db.password`. */
export function isIdentifier(value: string): boolean {
	if (!/^[&*@$]?[A-Za-z_$][\w$]*(?:(?:[?!]?\.|::|->)[A-Za-z_$#][\w$]*)*[!?]?$/.test(value)) return false;
	const numbers = splitNameParts(replaceTechnicalTerms(value)).filter(isNumber);
	return numbers.join("").length <= 1 && !(value.length >= 10 && isRandom(value));
}

/** Returns true if `value` is random, has at least `minLength` characters, and has only characters that keys use. */
export function isGeneratedKey(value: string, minLength: number): boolean {
	return (
		value.length >= minLength && /^[\w+/=.~:%|!*$@#^-]+$/.test(value) && /\d|[a-z][A-Z]/.test(value) && isRandom(value)
	);
}

/**
 * Returns true if `value` looks like a password even without context: it mixes letters and digits, and is not a name, a
 * path, a version or a commit hash.
 */
export function isLikelyPassword(value: string): boolean {
	const hasLettersAndDigits =
		value.length >= 8 && /\d/.test(value) && /[g-z]/i.test(value) && !/\d\.\d|\/\//.test(value);
	const isSlug = /^[a-z\d]+(?:[-_./][a-z\d]+)+$/.test(value);
	return hasLettersAndDigits && !isSlug && !isOrdinaryText(value) && !isIdentifier(value) && !isPlaceholder(value);
}

// Classification of a name, and of a value in the context of its name.

/**
 * The kind of secret that a name indicates.
 * - `password`: chosen by a person, so it may be any word.
 * - `token`: generated by a program.
 * - `ambiguous`: the name has many other uses, so only a long random value is a secret.
 */
export type SecretKind = "password" | "token" | "ambiguous";

const LATIN_KEYWORDS = {
	password:
		"kennwort|mot de passe|mdp|contrase[nñ]a|senha|wachtwoord|has[lł]o|l[oö]senord(?:et)?|passord(?:et)?|salasana|adgangskode|heslo|jelsz[oó]|[sşŞ]ifre(?:si|m)?|parola|kata sandi|mật khẩu",
	key: "schlüssel|clé|clave|chave|chiave|jeton",
};
const NON_LATIN_KEYWORDS = {
	password: "парол[ьяе]|密[码碼]|口令|パスワード|비밀번호|암호|पासवर्ड|كلمة المرور|סיסמה",
	key: "ключ|токен|密[钥鑰]|令牌|トークン|キー|토큰|키",
};
const FOREIGN_PASSWORD_KEYWORDS = `${LATIN_KEYWORDS.password}|${NON_LATIN_KEYWORDS.password}`;
const FOREIGN_KEY_KEYWORDS = `${LATIN_KEYWORDS.key}|${NON_LATIN_KEYWORDS.key}`;

const ENGLISH_KEYWORDS =
	"pass|pw|secret|token|key|auth|cred|salt|psk|sig|sess|sid|pin|pat|appid|mnemonic|dockerconfigjson";

/** Regex alternations of the keywords that select a name for classification. */
export const SECRET_KEYWORDS = {
	latin: `${ENGLISH_KEYWORDS}|${LATIN_KEYWORDS.password}|${LATIN_KEYWORDS.key}`,
	nonLatin: `${NON_LATIN_KEYWORDS.password}|${NON_LATIN_KEYWORDS.key}`,
};

const PASSWORD_NAME_PATTERN = new RegExp(
	`(?:pass_?(?:w(?:or)?d|wort|ord|phrase|code)|secret|(?:^|_)(?:pwd?|psk|mnemonic)|(?:_|store|key|require|ssh|db|bind|user)pass|(?:root|bind)pw|masterauth|dockerconfigjson|${FOREIGN_PASSWORD_KEYWORDS})$`,
);
const TOKEN_NAME_PATTERN =
	/(?:token|(?:api|access|private|priv|secret|encryption|signing|master|licen[sc]e|auth|account|app|client|shared|subscription|admin|service|role|deploy|hmac|jwt|aes|preshared|write)_?key|(?:^|_)(?:auth|authorization|credentials?|creds|pass|pin))$/;
const AMBIGUOUS_NAME_PATTERN = new RegExp(
	`(?:key|sess(?:ion)?_?(?:id)?|(?:^|_)(?:keys|tokens|secrets|salt|sig|signature|sid|pat|appid)|${FOREIGN_KEY_KEYWORDS})$`,
);
/** Matches suffixes that only give a secret's variant or encoding, such as `_prod` and `_hex`. */
const QUALIFIER_SUFFIX_PATTERN =
	/(?:_(?:\d+|v|base|b|data|value|string|str|hex|raw|plain|prod|production|staging|dev|test|live|old|new|wo))+$/;
/** Matches the names of non-secret keys and tokens (`public_key`), and of a secret's metadata (`token_file`). */
const NON_SECRET_NAME_PATTERN =
	/(?:^|_)(?:public|pub|publishable|site|host|cache|idempotency|foreign|sort|partition|object|page|next|continuation|cursor|sync|max|num|eos|bos|pad|gpg|recv|thinking|thought|text)_?(?:key|token|signature)|_(?:file|path|dir|url|uri|id|ids|name|arn|ref|type|hash|sha|digest|fingerprint|length|count|env|header|field|label|prefix|pattern|regex|chars|version|param|region|scope|ms|seconds|ttl|expiry)$/;
const INNER_KEYWORD_PATTERN = /(?:^|_)(?:password|passwd|secret|token|api_?key)_/;

function toSnakeCase(name: string): string {
	return name
		.replace(/([a-z])(?=[A-Z\d])|([A-Z])(?=[A-Z][a-z]|\d)/g, "$1$2_")
		.replace(/[.-]+/g, "_")
		.toLowerCase();
}

/** Returns the kind of secret that a variable or setting called `name` holds, or undefined if it holds none. */
export function classifyName(name: string): SecretKind | undefined {
	const snakeCaseName = toSnakeCase(name);
	const stem = snakeCaseName.replace(QUALIFIER_SUFFIX_PATTERN, "");
	if (stem.endsWith("root_token_id")) return "token";
	if (NON_SECRET_NAME_PATTERN.test(stem)) return undefined;
	if (PASSWORD_NAME_PATTERN.test(stem)) return "password";
	if (TOKEN_NAME_PATTERN.test(stem)) return "token";
	if (stem.endsWith("session")) return stem.endsWith("_session") ? "ambiguous" : undefined;
	if (AMBIGUOUS_NAME_PATTERN.test(stem)) return "ambiguous";
	if (!INNER_KEYWORD_PATTERN.test(stem)) return undefined;
	return name === name.toUpperCase() ? "token" : "ambiguous";
}

/** Returns true if `value` is itself a name or a label for a secret, such as `db_password` or "Enter your token". */
export function isSecretName(value: string): boolean {
	const words = toSnakeCase(value).replace(/[ :]/g, "_");
	return (
		/(?:^|_)(?:pass(?:w(?:or)?d|wort|phrase)?|pwd?|secret|token|(?:api)?key|hash|credential)s?(?:_|$)/.test(words) ||
		classifyName(value) !== undefined
	);
}

/**
 * The syntactic relation of a value to its name.
 * - `setting`: the value can only be data, as in an env file or a URL.
 * - `assigned`: the value may be data or code.
 * - `adjacent`: the value may be unrelated to the name.
 */
export type ValueBinding = "setting" | "assigned" | "adjacent";

const EXPRESSION_PATTERN =
	/^[\w$.:?!&*>@#-]+(?:[([][\w$.,:*&()[\]{}=-]*$|\(\))|^\/.*[\\[^]|^!+[a-z_(01]|^--?[a-z-]+$|^[[{>]/;
/**
 * Matches the code between two string literals, which is read as a value if a closing quote is taken as an opening one.
 */
const BETWEEN_STRINGS_PATTERN = /^\s|\s$|^[,;)+.]\s?[\w+]*$/;

/**
 * Returns true for variables such as `db_password` and `accessToken2`, and false for a password such as `Password1`.
 */
export function isSecretVariableName(text: string): boolean {
	return isIdentifier(text) && isSecretName(text) && !/^[A-Za-z][a-z]+\d/.test(text);
}

/** Returns true if a value is source code, such as an expression or a constant's name, and not literal data. */
function isCode({ text, isQuoted, followingText }: ScannedValue): boolean {
	if (isQuoted)
		return (
			BETWEEN_STRINGS_PATTERN.test(text) ||
			(/^[a-z]{4,}\|[a-z]{3}|^[A-Z][A-Z\d]+(?:_[A-Z\d]+)+$/.test(text) && !/\d\d$/.test(text))
		);
	if (EXPRESSION_PATTERN.test(text)) return true;
	// In minified code, the next expression follows without a space and is read as part of the value.
	const leadingCode = /^(?:[a-zA-Z]{1,20}\d?\??\.[\w.?]+|function|class|[A-Za-z]\d?(?=,))(?=[(){}|&=,;[])/.exec(
		text,
	)?.[0];
	if (leadingCode && isIdentifier(leadingCode)) return true;
	if (/^[A-Z][A-Za-z]+\.[A-Za-z.]+$/.test(text) && followingText.startsWith(";")) return true;
	if (!isIdentifier(text)) return false;
	return (
		/^\s?[,;)}<|?+]/.test(followingText) || /\.|::|->|^[A-Z\d]+_[A-Z\d_]+$/.test(text) || isSecretVariableName(text)
	);
}

function isPassword(binding: ValueBinding, value: ScannedValue): boolean {
	const { text, isQuoted } = value;
	if (binding === "setting") {
		return isQuoted ? !isCode(value) : !/^(?:process\.env|os\.environ)|^[\w.]+[([]$|^--?[a-z-]+(?:=|$)/.test(text);
	}
	if (isCode(value)) return false;
	if (isPassphrase(text)) return binding === "assigned" || !isSecretName(text);
	const isStringLiteral = binding === "assigned" && isQuoted;
	// Reject UI labels and messages, which start with a capital letter or mention the password.
	if (text.includes(" "))
		return (
			isStringLiteral &&
			/^(?:[a-z\d]\S* \S+|[a-z]{4,} [a-z]{4,} [a-z]{4,}|\S+ (?:\S+ )?\S*\d\S*)$/.test(text) &&
			!isSecretName(text)
		);
	if (!isOrdinaryText(text)) return true;
	return isStringLiteral && /^[ -~]+$/.test(text) && (!isSecretName(text) || /^[a-z]+(?:-[a-z]+){2}$/.test(text));
}

function isToken(binding: ValueBinding, value: ScannedValue): boolean {
	const { text } = value;
	if (
		text.length < (binding === "setting" ? 6 : 8) ||
		/^\d{1,11}$| /.test(text) ||
		(!value.isQuoted && /[(;]/.test(text))
	)
		return false;
	if (isCode(binding === "setting" ? { ...value, followingText: "" } : value)) return false;
	if (binding === "setting") return !isOrdinaryText(text) || text.length >= 12;
	return !isOrdinaryText(text) && /\d|^[\w+/=-]+$/.test(text);
}

/** Returns true if `value` is a secret, given the `kind` of its name and its `binding` to that name. */
export function isSecretValue(kind: SecretKind, binding: ValueBinding, value: ScannedValue): boolean {
	if (value.text.length < 3 || isPlaceholder(value.text)) return false;
	if (kind === "ambiguous") return isGeneratedKey(value.text, 16) && !isCode(value);
	return kind === "password" ? isPassword(binding, value) : isToken(binding, value);
}

/** The minimum length of a key in prose that a word such as "is" links to its name. */
const MIN_LINKED_KEY_LENGTH = 12;

/** A cheap precheck for `isSecretInSentence`, which rejects plain words and short keys. */
export function mayBeSecretInSentence(kind: SecretKind, { text, isQuoted }: ScannedValue): boolean {
	if (kind !== "password" && text.length < MIN_LINKED_KEY_LENGTH) return false;
	return isQuoted || /[^a-z]|.{15}/.test(text);
}

/**
 * Returns true if `value` is a secret in prose. `link` is its relation to the keyword.
 * - `stated`: "the password is VALUE".
 * - `linked`: "the password for staging is VALUE".
 * - `near`: anywhere else in the same sentence.
 */
export function isSecretInSentence(kind: SecretKind, value: ScannedValue, link: "stated" | "linked" | "near"): boolean {
	const { text, isQuoted } = value;
	if (kind === "password" && link === "stated" && isQuoted && /^[a-z\d -]+$/.test(text)) {
		return isSecretValue(kind, "assigned", value);
	}
	if (kind !== "password" && !isGeneratedKey(text, link === "near" ? 20 : MIN_LINKED_KEY_LENGTH)) return false;
	if (text.length < 6 || /[=(|][^=]/.test(text) || !isSecretValue(kind, "adjacent", { ...value, followingText: "" }))
		return false;
	if (kind !== "password") return true;
	const hasLettersAndDigits = /\d/.test(text) && /[a-z]/i.test(text);
	return link === "near"
		? hasLettersAndDigits && /[A-Z]/.test(text) && isGeneratedKey(text, 8)
		: hasLettersAndDigits ||
				/^\d+$|[a-z][#!@%^&*][\w>]/i.test(text) ||
				(/^\w+$/.test(text) && (link === "stated" || isRandom(text)));
}

import typescript from "typescript-eslint";

export default typescript.config({ ignores: ["lib"] }, typescript.configs.strict);

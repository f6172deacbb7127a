fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/heartbeat.proto");
    tonic_prost_build::configure().compile_fds(protox::compile(["heartbeat.proto"], ["proto"])?)?;
    Ok(())
}

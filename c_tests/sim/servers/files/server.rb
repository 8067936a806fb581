require 'socket'
server = TCPServer.new(80)
loop do
  Thread.new(server.accept) do |client|
    client.write(File.read(".#{client.gets.split[1]}"))
    nil until client.gets.strip.empty?
    client.close
  end
end
